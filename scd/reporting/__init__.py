"""What people and their tools read: tables, files, pictures, pages and W&B."""

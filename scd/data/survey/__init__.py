"""Reading every pair once: statistics, fingerprints, their cache and the audit."""

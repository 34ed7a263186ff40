class Layout:
    pass

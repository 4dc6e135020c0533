"""The service behind `Bandit`'s methods. Nothing here loads Numba or SQLAlchemy."""

from tests.service.conftest import start

__all__ = ["start"]

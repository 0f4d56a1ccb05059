from engine.conftest import mode

__all__ = ["mode"]

from sksets._data import SetArray, group_sets

__all__ = ["SetArray", "group_sets"]

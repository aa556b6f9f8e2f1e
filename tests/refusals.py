"""The two promises of every check: it refuses by name, and its name in `allow` accepts."""

import pytest

from sksets import DataError


def refused_unless_allowed(check, match, call):
    """`call(allow)` raises that check's error, and with the check allowed gives the result.

    Warnings are errors in these tests, so the allowed call must also be silent.
    """
    with pytest.raises(DataError, match=match) as caught:
        call(())
    assert caught.value.check == check
    return call(check)

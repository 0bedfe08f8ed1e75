from contextlib import chdir

import pytest

from tests.distributed.toys import BESIDE_DRIVER


@pytest.fixture(scope="module")
def beside_the_users_code():
    with chdir(BESIDE_DRIVER):
        yield

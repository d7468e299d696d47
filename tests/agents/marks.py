import pytest

from plans.agents import BUILT_IN

every_cli = pytest.mark.parametrize("name", BUILT_IN)

import pytest

from tests.engine.logs import Logs


@pytest.fixture
def logs(pusula, workspace):
    with workspace.session() as session:
        yield Logs(pusula, workspace, session)

import pytest

from tests.data.engine.logs import Logs


@pytest.fixture
def logs(pusula, workspace):
    with workspace.session() as session:
        yield Logs(pusula, workspace, session)

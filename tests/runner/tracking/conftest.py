import shutil

import pytest
from helpers import mlflow_client


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    mlflow_client(folder).search_experiments()
    return folder / "mlflow.db"


@pytest.fixture
def ready_store(shell, empty_database):
    """A store in the working directory, as MLflow makes it. Making one runs all its migrations, which takes seconds."""
    shutil.copy(empty_database, shell.folder)

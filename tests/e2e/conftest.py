"""A cluster with real nodes: the one that $E2E_KUBECONFIG names, or else a QEMU guest."""

import os

import pytest

from schedpolicy.api.errors import UserError
from tests.e2e import guest, images
from tests.e2e.cache import CACHE
from tests.e2e.user import User


@pytest.fixture(scope="session")
def session_user(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    if kubeconfig := os.environ.get("E2E_KUBECONFIG"):
        try:
            user = User(kubeconfig, home, values={})
            if leftovers := user.leftovers():
                raise UserError(f"the tests would delete {', '.join(leftovers)}; use a new cluster")
        except UserError as error:
            pytest.exit(f"E2E_KUBECONFIG: {error}", 2)
        images.load_with_docker(os.environ.get("E2E_LOAD", "kind load docker-image"))
        yield user
    elif lacking := guest.lacking():
        pytest.exit(f"{lacking}, or set E2E_KUBECONFIG; see docs/e2e.md", 2)
    else:
        with guest.cluster(CACHE / "run") as kubeconfig:
            yield User(kubeconfig, home, guest.VALUES)


@pytest.fixture(scope="module")
def user(session_user, request):
    """The cluster, with the tenant's namespace and no schedpolicy. A module's tests are the steps of one story."""
    failed = request.session.testsfailed
    session_user.apply("tenant.yaml")
    yield session_user
    if request.session.testsfailed > failed:
        print(session_user.report())
    else:
        session_user.clean()

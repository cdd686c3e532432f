"""An OpenID provider on loopback: Django OAuth Toolkit, which checks the client's secret and PKCE.

It runs as a process of its own. Its sign-in page lets anyone in under the subject that they type.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2

CLIENT_ID = "pusula"
CLIENT_SECRET = "the-client-secret"
_FORM = """<!doctype html><link rel="icon" href="data:,"><form method="post"><input name="subject"></form>"""


class Provider:
    def __init__(self, address, folder):
        self.address = address
        self._folder = folder

    def knows(self, subject, *, only_on_request=(), **claims):
        """Set a person's claims. Those `only_on_request` are not in the ID token."""
        person = {"claims": claims, "only_on_request": only_on_request}
        (self._folder / f"{subject}.json").write_text(json.dumps(person))

    def answer(self, client, subject, *, next_page="/jobs", **changes):
        """Start a sign-in, and return the address that the provider sends the browser back to."""
        asked = client.get("/sign-in/provider", params={"next": next_page}).headers["location"]
        with httpx2.Client(base_url=self.address) as visitor:
            visitor.post("/login?next=/", data={"subject": subject})
            return visitor.get(httpx2.URL(asked).copy_merge_params(changes)).headers["location"]

    def signs_in(self, client, subject):
        return client.get(self.answer(client, subject))


@contextmanager
def running(folder):
    with subprocess.Popen([sys.executable, "-P", __file__, folder], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Provider(process.stdout.readline().strip(), folder)
        finally:
            process.terminate()


def _serve(folder):
    from wsgiref.simple_server import make_server

    import django
    from django.conf import settings
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application
    from jwcrypto.jwk import JWK

    server = make_server("127.0.0.1", 0, None, ThreadedWSGIServer, WSGIRequestHandler)
    address = f"http://localhost:{server.server_port}"
    apps = ["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"]
    settings.configure(
        SECRET_KEY="for the tests",
        ALLOWED_HOSTS=["localhost"],
        ROOT_URLCONF="__main__",
        LOGIN_URL="/login",
        INSTALLED_APPS=apps,
        MIGRATION_MODULES={app.rpartition(".")[2]: None for app in apps},
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "provider.db"}},
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
        OAUTH2_PROVIDER={
            "OIDC_ENABLED": True,
            "OIDC_ISS_ENDPOINT": address,
            "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA", size=2048).export_to_pem(True, None).decode(),
            "PKCE_REQUIRED": True,
            "SCOPES": dict.fromkeys(("openid", "profile", "email"), ""),
            "OAUTH2_VALIDATOR_CLASS": "__main__.Validator",
        },
    )
    django.setup()
    _build_site(folder)
    server.set_app(get_wsgi_application())
    print(address, flush=True)
    server.serve_forever()


def _build_site(folder):
    """Define the names that the settings refer to. Django's modules can be imported only once it is set up."""
    from django.contrib.auth import login
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.http import HttpResponse, HttpResponseRedirect
    from django.urls import include, path
    from oauth2_provider.models import Application
    from oauth2_provider.oauth2_validators import OAuth2Validator

    def person(request):
        return json.loads((folder / f"{request.user.username}.json").read_text())

    class Validator(OAuth2Validator):
        def get_id_token_dictionary(self, token, token_handler, request):
            claims, expires_at = super().get_id_token_dictionary(token, token_handler, request)
            own = person(request)
            given = {name: value for name, value in own["claims"].items() if name not in own["only_on_request"]}
            return claims | given | {"sub": request.user.username}, expires_at

        def get_userinfo_claims(self, request):
            return person(request)["claims"] | {"sub": request.user.username}

    def sign_in(request):
        if request.method == "GET":
            return HttpResponse(_FORM)
        login(request, User.objects.get_or_create(username=request.POST["subject"])[0])
        return HttpResponseRedirect(request.GET["next"])

    globals()["Validator"] = Validator
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)
    Application.objects.create(
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        hash_client_secret=False,
        client_type="confidential",
        authorization_grant_type="authorization-code",
        # A loopback address fits with any port.
        redirect_uris="http://127.0.0.1/sign-in/callback",
        algorithm="RS256",
        skip_authorization=True,
    )
    globals()["urlpatterns"] = [path("login", sign_in), path("", include("oauth2_provider.urls"))]


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))

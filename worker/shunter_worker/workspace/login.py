"""Letting git log in to a repository's forge with the forge's token."""

from urllib.parse import urlsplit

from shunter.settings.repos import RepoSettings

# Git runs this in a shell, which reads the token from the worker's environment: it is in no argument and no file.
# Every forge takes a token as the password of any user. `set` drops the white space that a secret file may add.
_HELPER = r'!f() { set -f -- $VARIABLE; printf "username=x-access-token\npassword=%s\n" "$1"; }; f'


def login_config(repo: RepoSettings) -> tuple[str, ...]:
    """Git's settings that answer for the repository's own scheme, host and port, if that host is the forge.

    Git itself matches them, so a submodule or a redirect that leads elsewhere is not given the token.
    """
    if repo.forge is None or not repo.url.lower().startswith(("http://", "https://")):
        return ()
    url = urlsplit(repo.url)
    if urlsplit(repo.forge.api_url).hostname not in (url.hostname, f"api.{url.hostname}"):
        return ()
    setting = f"credential.{url.scheme}://{url.netloc.rpartition('@')[2]}.helper"
    helper = _HELPER.replace("VARIABLE", repo.forge.token_env)
    # The empty value drops the worker's own helpers, which git would ask to store the token.
    return (f"{setting}=", f"{setting}={helper}")

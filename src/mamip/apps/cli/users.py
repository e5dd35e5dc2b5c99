import sys
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from mamip.apps.cli.command_classes import Command
from mamip.plumbing.errors import Refusal

if TYPE_CHECKING:
    from mamip.apps.worklist.access.accounts import Accounts

app = Typer(help="Manage the accounts of a department's readers.", no_args_is_help=True, rich_markup_mode=None)

Results = Annotated[Path, Argument(help="The results folder that `mamip open` serves.")]
Login = Annotated[str, Argument(help="What the reader types to sign in, such as aberg.")]
FullName = Annotated[str, Option(help='The full name that signatures show, such as "Anna Berg".')]


@app.command(cls=Command)
def add(
    out: Results,
    login: Login,
    name: FullName,
    single_sign_on: Annotated[
        bool, Option("--single-sign-on", help="Set no password: the reverse proxy signs this reader in.")
    ] = False,
) -> None:
    """Add a reader. The password is asked for, or read from standard input."""
    accounts = _accounts(out)
    accounts.check_new(login, name)
    if not out.exists():
        _refuse_slip(out, login)
        _say(f"{out} will be a new results folder. The account holds only for the worklist that opens it.")
    account = accounts.add(login, name, None if single_sign_on else _new_password())
    _say(f"{account.name} can now sign in as {account.login}.")


@app.command("list", cls=Command)
def list_accounts(out: Results) -> None:
    """Show the accounts."""
    from mamip.apps.cli import show

    if not (accounts := _accounts(out).all()):
        raise Refusal(f"{out} has no accounts. Check the folder, or add a reader with `mamip users add`.")
    rows = [
        (login, account.name, "disabled" if account.is_disabled else "password" if account.password_hash else "proxy")
        for login, account in sorted(accounts.items())
    ]
    show.table(["Login", "Name", "Sign-in"], rows, text_columns=3)


@app.command(cls=Command)
def password(out: Results, login: Login) -> None:
    """Set a new password, and sign the reader out everywhere."""
    accounts = _accounts(out)
    login = accounts.named(login).login
    account = accounts.set_password(login, _new_password())
    reminder = " The account is still disabled: `mamip users enable` changes that." if account.is_disabled else ""
    _say(f"{login} has a new password, and is signed out everywhere.{reminder}")


@app.command(cls=Command)
def rename(out: Results, login: Login, name: FullName) -> None:
    """Change the full name for later signatures."""
    account = _accounts(out).set_name(login, name)
    _say(f"{account.login} now signs as {account.name}, and has to sign in again.")


@app.command(cls=Command)
def disable(out: Results, login: Login) -> None:
    """Keep a reader out, from this moment on."""
    _say(f"{_accounts(out).set_disabled(login, True).login} is signed out everywhere, and cannot sign in.")


@app.command(cls=Command)
def enable(out: Results, login: Login) -> None:
    """Let a disabled reader sign in again."""
    _say(f"{_accounts(out).set_disabled(login, False).login} can sign in again.")


@app.command(cls=Command)
def remove(out: Results, login: Login) -> None:
    """Delete an account. Its reviews and signatures stay."""
    _accounts(out).remove(login)
    _say(f"{login} is removed. Give that login to nobody else, since earlier reviews bear it.")


def _accounts(out: Path) -> "Accounts":
    from mamip.apps.worklist.access.accounts import Accounts

    return Accounts(out)


def _refuse_slip(out: Path, login: str) -> None:
    """Refuse a new folder where one that exists was most likely meant."""
    from difflib import get_close_matches

    if_new = f"If {out} is to be a new one, make that folder first."
    if Path(login).is_dir():
        raise Refusal(f"there is no folder {out}, but {login} is one. Give the folder before the login. {if_new}")
    beside = {path.name.lower(): path for path in out.parent.glob("*/")}
    if similar := get_close_matches(out.name.lower(), beside, n=1, cutoff=0.8):
        raise Refusal(f"there is no folder {out}. Did you mean {beside[similar[0]]}? {if_new}")


def _say(text: str) -> None:
    from mamip.plumbing.progress import printable

    print(printable(text))


def _new_password() -> str:
    """No option takes a password, since the machine's other users can see a command line."""
    if sys.stdin.isatty():
        typed = getpass("New password: ")
        if getpass("The same again: ") != typed:
            raise Refusal("the two passwords differ. Nothing has changed.")
        return typed
    try:
        return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Refusal("the password on standard input is not UTF-8 text. Nothing has changed.") from None

import stat


def sh(checkout, script, **options):
    """Run a script in a borrowed checkout, and return what it printed."""
    outcome = checkout.run(f"set -e\n{script}", timeout=120, **options)
    assert outcome.ok, outcome.output
    return outcome.output.strip()


def contents(root):
    """Everything that a process could see in a checkout, but its `.git`."""
    found = {}
    for path in root.rglob("*"):
        name, mode = str(path.relative_to(root)), path.lstat().st_mode
        if name != ".git":
            link = path.readlink() if stat.S_ISLNK(mode) else None
            found[name] = (mode, path.read_bytes() if stat.S_ISREG(mode) else link)
    return found

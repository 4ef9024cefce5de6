"""``python -m bayesmix`` is the ``bayesmix`` command."""

from .cli import main

if __name__ == "__main__":
    main()

"""What can go wrong. An argument of the wrong type is Python's own `TypeError`."""


class Error(Exception):
    """Any error of bitshelf."""


class InvalidError(Error, ValueError):
    """An argument makes no sense, or is past a limit. Nothing was changed."""


class InputError(InvalidError):
    """What was to be imported or loaded cannot be read. Nothing was changed."""


class NothingReadError(InputError):
    """Every row of an import was skipped as bad."""


class NotFoundError(Error, LookupError):
    """There is no such database, event, segment or value."""


class BusyError(Error):
    """Another writer did not finish in time. Nothing was changed."""


class MisuseError(Error):
    """The handle is closed or read-only, or belongs to another thread or process."""


class StorageError(Error, OSError):
    """The file system failed. The database recovers by itself once the cause has gone."""


class DamagedError(StorageError):
    """The database's files are damaged. `salvage` copies what is sound."""


class UnknownOutcomeError(StorageError):
    """The file system failed during a commit, which is whole or absent. A read tells which."""

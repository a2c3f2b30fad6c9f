"""Failures that a user can act on. Each knows its HTTP status and says what to do next."""

from typing import ClassVar


class NextpickError(Exception):
    status: ClassVar[int] = 500

    def __init__(self, detail: str, *, row: int | None = None, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.row = row
        self.field = field


class MalformedRequestError(NextpickError):
    status = 400


class UnauthorizedError(NextpickError):
    status = 401


class ForbiddenError(NextpickError):
    status = 403


class NotFoundError(NextpickError):
    status = 404


class ConflictError(NextpickError):
    status = 409


class TooLargeError(NextpickError):
    status = 413


class InvalidInputError(NextpickError):
    status = 422


class OverloadedError(NextpickError):
    status = 429


class UnavailableError(NextpickError):
    status = 503


class TrainingError(NextpickError):
    """The data or the parameters cannot give a model."""

    status = 422


class JobCancelledError(Exception):
    """Unwinds a job that was cancelled, or whose lease has passed to another worker."""

"""The FastAPI applications that nextpick's routes are compared with."""

import os
from pathlib import Path

import numpy as np
from fastapi import FastAPI
from scipy.sparse import load_npz
from threadpoolctl import threadpool_limits


def empty() -> FastAPI:
    app = FastAPI()

    @app.get("/readyz")
    async def nothing() -> None:
        return None

    return app


def implicit_als() -> FastAPI:
    """Serves a model that was fitted beforehand, by row number, with no key, log or metrics."""
    from implicit.cpu.als import AlternatingLeastSquares

    threadpool_limits(1, "blas")
    folder, app = Path(os.environ["NEXTPICK_DATA_DIR"]), empty()
    model, pairs = AlternatingLeastSquares.load(folder / "model.npz"), load_npz(folder / "pairs.npz")
    model.num_threads = 1

    @app.get("/recommendations")
    async def recommend(user: int) -> dict[str, list[int] | list[float]]:
        items, scores = model.recommend(user, pairs[user], N=10)
        return {"items": items.tolist(), "scores": scores.astype(np.float64).tolist()}

    return app

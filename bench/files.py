"""The files that the gateways and the backend serve. They are the same in every run."""

import json
import random


def _orders(size: int) -> bytes:
    """An API's list of orders, which compresses about as well as real ones do."""
    pick = random.Random(1)
    words = ["".join(pick.choices("etaoinshrdlucmfwyp", k=pick.randint(3, 9))) for _ in range(300)]
    orders: list[dict[str, object]] = []
    while len(text := json.dumps(orders, separators=(",", ":"))) < size:
        orders.append({"id": pick.randrange(10**9), "token": pick.randbytes(8).hex(),
                       "status": pick.choice(["paid", "pending", "shipped"]), "total": pick.randrange(10**5) / 100,
                       "note": " ".join(pick.choices(words, k=8))})
    return text.encode()


FILES = {
    "1k.bin": random.Random(1).randbytes(1024),
    "1m.bin": random.Random(1).randbytes(1024 * 1024),
    "orders.json": _orders(30 * 1024),
}

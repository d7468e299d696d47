"""What tokens cost at list prices, for agents that do not say. The prices are those that genai-prices ships with."""

from contextlib import suppress
from functools import lru_cache

from plans.agents import Usage

# The first reads both `MODEL` and `PROVIDER/MODEL`, and the second Bedrock's ids.
CATALOGUES = ("litellm", "aws")
# A turn's tokens add up many calls. Priced at once, they would count as one call with a very long context.
SAMPLE = 1000
SAMPLES = {  # the library counts cached tokens as input too
    "input_tokens": {"input_tokens": SAMPLE},
    "output_tokens": {"output_tokens": SAMPLE},
    "cache_read_tokens": {"input_tokens": SAMPLE, "cache_read_tokens": SAMPLE},
    "cache_creation_tokens": {"input_tokens": SAMPLE, "cache_write_tokens": SAMPLE},
}


def estimate(usage: Usage) -> float | None:
    """In dollars. None if the tokens, the model or its price are unknown."""
    if usage.tokens is None or not usage.model or not (prices := _per_token(usage.model)):
        return None
    return sum(price * (usage.figures[kind] or 0) for kind, price in prices.items())


@lru_cache(maxsize=256)
def _per_token(model: str) -> dict[str, float]:
    import genai_prices  # it takes a fifth of a second, which only a worker should spend

    for catalogue in CATALOGUES:
        with suppress(LookupError):
            samples = {
                kind: genai_prices.calc_price(genai_prices.Usage(**counts), model, provider_id=catalogue)
                for kind, counts in SAMPLES.items()
            }
            return {kind: float(sample.total_price) / SAMPLE for kind, sample in samples.items()}
    return {}

"""The tone of English text: VADER, with the words that mean something else in market news."""

import functools

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from standwatch.model import Json

# On VADER's scale of -4 to 4. A model chose these weights, and they were not fitted to any data.
# Left alone, VADER reads "shares plunge" as good news, since sharing is.
_MARKET_WORDS = {
    2.0: "beat beats surge surges surged soar soars soared rally rallies rallied bullish upgrade upgrades "
    "upgraded outperform outperforms outperformed rebound rebounds rebounded",
    1.2: "jump jumps jumped climb climbs climbed rise rises rose buyback",
    0.0: "share shares interest interests credit security securities treasury treasuries trust crude gross "
    "outstanding vice liability liabilities asset assets value",
    -1.2: "fall falls fell slide slides slid decline declines declined drop drops dropped",
    -2.0: "miss misses missed plunge plunges plunged plummet plummets plummeted tumble tumbles tumbled slump "
    "slumps slumped bearish downgrade downgrades downgraded underperform underperforms selloff sell-off "
    "layoffs writedown",
    -3.0: "bankruptcy insolvency insolvent defaulted delisted",
}
_NEUTRAL_WITHIN = 0.05  # the threshold that VADER's authors give


@functools.cache
def _analyzer() -> SentimentIntensityAnalyzer:
    analyzer = SentimentIntensityAnalyzer()
    analyzer.lexicon.update({word: tone for tone, words in _MARKET_WORDS.items() for word in words.split()})
    return analyzer


def sentiment(text: str) -> Json:
    score = _analyzer().polarity_scores(text)["compound"]
    label = "neutral" if abs(score) < _NEUTRAL_WITHIN else "positive" if score > 0 else "negative"
    return {"sentiment": {"score": score, "label": label}}

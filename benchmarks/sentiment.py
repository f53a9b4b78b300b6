"""How often `analyze_sentiment` agrees with public labels, beside VADER: python -m benchmarks.sentiment FILE [--sample]

FILE is `sent_valid.csv` of zeroshot's Twitter Financial News Sentiment (MIT licence), from
https://huggingface.co/datasets/zeroshot/twitter-financial-news-sentiment. It is held out: change no word or rule
because of a row in it, and work from `sent_train.csv`. Any CSV with its columns `text` and `label` will do.
"""

import argparse
import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

from sklearn.metrics import accuracy_score, f1_score
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from standwatch.markets.analysis.sentiment import sentiment

LABELS = {"0": "negative", "1": "positive", "2": "neutral"}
MARKET_WORDS = {  # with these, VADER is what the tool was in earlier releases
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


def vader(words):
    analyzer = SentimentIntensityAnalyzer()
    analyzer.lexicon.update({word: tone for tone, some in words.items() for word in some.split()})

    def label(text):
        score = analyzer.polarity_scores(text)["compound"]
        return "neutral" if abs(score) < 0.05 else "positive" if score > 0 else "negative"

    return label


def read(path, sample):
    """The file is sorted by topic, so a sample is the 25 rows after each of 12 evenly spaced places."""
    text = path.read_text(encoding="utf-8")
    rows = list(csv.reader(io.StringIO(text)))[1:]
    if sample:
        starts = (text.index("\n", at) + 1 for at in range(5_000, 204_000, 18_000))
        rows = [row for start in starts for row in islice(csv.reader(io.StringIO(text[start:])), 25)]
    return [re.sub(r"https?://\S+", "", row[0]) for row in rows], [LABELS[row[1]] for row in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--sample", action="store_true", help="only the 300 rows that the docs report")
    given = parser.parse_args()
    texts, truth = read(given.file, given.sample)
    print(f"{len(texts)} texts: {dict(Counter(truth))}\n{'':26}accuracy  macro F1  opposite sign")
    for name, label in {
        "analyze_sentiment": lambda text: sentiment(text)["sentiment"]["label"],
        "VADER with market words": vader(MARKET_WORDS),
        "VADER": vader({}),
        "always neutral": lambda text: "neutral",
    }.items():
        said = [label(text) for text in texts]
        opposite = sum({*pair} == {"positive", "negative"} for pair in zip(truth, said, strict=True))
        f1 = f1_score(truth, said, average="macro")
        print(f"{name:26}{accuracy_score(truth, said):8.1%}{f1:10.2f}{opposite:15}")


if __name__ == "__main__":
    main()

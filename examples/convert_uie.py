"""Converts a result of PaddleNLP's UIE, which nests objects under subjects, to a row for `train --pseudo-labels`."""


def convert_uie_result(text, result):
    """Return the row of `text`. A triple's score is the product of its subject's and its object's probability.

    >>> cuisine = {"text": "川菜", "start": 4, "end": 6, "probability": 0.75}
    >>> dish = {"text": "担担面", "start": 0, "end": 3, "probability": 1.0, "relations": {"菜系": [cuisine]}}
    >>> list(convert_uie_result("担担面是川菜", {"菜品": [dish]})["spo_list"][0].values())
    ['担担面', '菜系', '川菜', [0, 3], [4, 6], 0.75]
    """
    spo_list = [
        {
            "subject": subject["text"],
            "predicate": predicate,
            "object": object_["text"],
            "subject_span": [subject["start"], subject["end"]],
            "object_span": [object_["start"], object_["end"]],
            "score": float(subject["probability"] * object_["probability"]),
        }
        for subjects in result.values()
        for subject in subjects
        for predicate, objects in subject.get("relations", {}).items()
        for object_ in objects
    ]
    return {"text": text, "spo_list": spo_list}

"""Whether a pod may run on a Node, by selector, required affinity and taints."""

from tests.rig.stand_ins.cluster.view import labels_of

OPERATORS = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}


def fits(spec, node):
    labels = labels_of(node)
    is_selected = spec.get("nodeSelector", {}).items() <= labels.items()
    taints = [each for each in node["spec"].get("taints", []) if each["effect"] != "PreferNoSchedule"]
    return is_selected and has_affinity(spec, labels) and all(tolerates(spec, each) for each in taints)


def has_affinity(spec, labels):
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")

    def holds(expression):
        return OPERATORS[expression["operator"]](labels.get(expression["key"]), expression.get("values"))

    return not required or any(all(map(holds, term["matchExpressions"])) for term in required["nodeSelectorTerms"])


def tolerates(spec, taint):
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in spec.get("tolerations", [])
    )

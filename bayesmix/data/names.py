"""What a name says that its column or row is. A name is a reason to ask, and never changes a value."""

import re

import pandas as pd

# Names that a pipeline gives: numbered variants, sequences, their hashes, and ranks such as g__Blautia.
VARIANT = (
    r"(?i:(?:[bf]?asv|z?otu|[ea]?sv|seq|sq|uniq|denovo|phylo|taxon|sp|species|feature)[ _.-]?\d+(?:[ _;:].*)?)"
    r"|New\.\w*\.?ReferenceOTU\d+|[ACGTN]{20,}|[0-9a-f]{32}|[0-9a-f]{40}"
    r"|(?:.*[;| ])?(?:[dkpcofgst]|D_\d)__.*|(?:Root; ?)?(?:Bacteria|Archaea|Eukaryota)(?:\(\d+\))?[;|].*"
)
# Latin names, by their endings.
TAXON = (
    rf"{VARIANT}|\[?[A-Z][a-z]+(?:aceae|ales|idae|bacter|bacteri(?:a|um)|coccus|monas|bacillus|ella|ota|oides|myces)"
    r"\b.*|[A-Z][a-z]+[ _](?:spp?\.?(?:[ _].*)?|[a-z]{2,}(?:us|um|is|a|ae|i|ens|ans|es))"
)
ELEMENT = (
    r"(?:A[glrsu]|B[aeir]?|C[adelorsu]?|Dy|E[ru]|Fe?|G[ade]|H[fgo]|I[nr]?|Kr?|L[aiu]|M[gno]|N[abdi]?|Os?|P[bdrt]?"
    r"|R[behu]|S[bceimnr]?|T[abehilm]|U|V|W|Yb?|Z[nr])(?:[ _-](?:[KLM][ab]?\d?|(?i:area|counts?)))*"
)
REMAINDER = (
    r"[\W_]*(?i:others?|rest|remainder|un(?:classified|assigned|known|identified|mapped)|none)(?:[\W_].*)?"
)

_OF_THE_STUDY = (
    r"lat|latitude|lon|long|lng|longitude|easting|northing|utm( ?[xyen])?|(loc|coord|pos|gps) ?[xy]"
    r"|[xy] ?(loc\w*|coord\w*|pos\w*|utm)|elev|elevation|altitude|depth|level|position|pos|distance"
    r"|age|visit|time ?point|time|wave|session|day|week|month|year|date|bmi|sex|gender|height|dose"
    r"|ph|temp|temperature|(count )?rate|k?cps|mse|misfit|(read|sequencing) depth"
    r"|library size|(grand )?total( counts?| reads)?|sum"
)
# Words that leave a name's meaning as it is. Most numbers do not, since "age 65" may be a share of a population.
_FILLER = (
    r"host|patient|subject|participant|sample|sampling|site|study|collection|water|core|decimal|at|in|of|baseline"
    r"|no|nr|num|number|id|index|years|yrs?|months|weeks|days|bp|m|cm|mm|km|ft|asl|dd|deg|degrees|c|wgs|84"
)


def words_of(name: str) -> list[str]:
    """The words and the numbers of a name, in lower case: host, age and 2 for ``hostAge_2``."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def forms_of(names: pd.Series) -> pd.Series:
    """The names without their numbering, so that S1 is like S27."""
    return names.str.replace(r"\d+", "0", regex=True)


def is_of_the_study(name: str) -> bool:
    """Whether a name is that of a coordinate, an age, a visit or the like, which no whole has as a part."""
    words = [word for word in words_of(name) if not re.fullmatch(_FILLER, word)]
    return bool(re.fullmatch(_OF_THE_STUDY, " ".join(words))) or is_verdict(name)


def is_verdict(name: str) -> bool:
    """Whether a name is that of a flag which is 1 for a sound reading."""
    return bool(re.fullmatch(r"(is )?(valid(ity)?|good|ok|usable|(qc )?pass(ed)?)", " ".join(words_of(name))))

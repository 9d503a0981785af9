"""Recognises secrets in text: keys by their shape, and any other value by the name that it is given."""

import re

import re2

MASK = "[REDACTED]"

_KEYS = (
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic and their look-alikes
    r"sk_(?:live|test)_\w{16,}",  # Stripe
    r"A(?:[KS]IA[A-Z0-9]{16}|Iza[\w-]{30,})",  # AWS, Google
    r"g(?:h[pousr]_\w{30,}|ithub_pat_\w{30,}|lpat-[\w-]{20,}|sk_\w{40,})",  # GitHub, GitLab, Groq
    r"hf_[A-Za-z0-9]{30,}",  # Hugging Face
    r"x(?:ox[a-z]-[\w-]{10,}|ai-[A-Za-z0-9]{40,})",  # Slack, xAI
    r"eyJ[\w-]{8,}(?:\.[\w-]*){0,4}",  # JWT
)
_PASSWORD = "pass(?:word|wd|phrase)"
_NAMES = (
    rf"{_PASSWORD}|pwd|secret|token|authorization|cookies?|sharedaccesssignature"
    r"|(?:db|user|admin|root|smtp|mail|ftp|sql|redis|rabbitmq_default|auth|ssh|proxy|vnc|key)[_-]pass"
    r"|(?:api|access|secret|private|account|encryption|signing|subscription)[_ -]?key"
)
_NAME = (
    rf"(?:{_NAMES})(?<!page_token)(?<!pagetoken)(?<!next_token)(?<!nexttoken)"
    r"(?!(?<=pwd)(?<!;pwd)[\\\"']*[:=][ \\\"']*/)"
)
"""A token that pages through results is no secret, and neither is a `PWD` that is a folder."""
_SECRET_NAME = re.compile(rf"(?i){_NAME}$")
_FLAG = rf"(?<![\w-])--?(?!no-|-)[\w-]{{0,40}}?{_NAME}"
_SECRET_FLAG = re.compile(rf"(?i){_FLAG}$")

# A value ends at a double quote or an escaped line break, so that masking leaves JSON inside a text valid.
_BACKSLASH = r"""\\\\|\\(?![nrtu"'\\])"""
_WORD = rf"""(?:[^\s"\\]|{_BACKSLASH})"""
_LINE = rf"""(?:[^\n\r"\\]|{_BACKSLASH})"""
_LINE_START = r"""(?:^|(?<=\\n)|(?<="))[ \t]{0,80}(?:(?:[-+<>#*]|\d{1,9}[:\t→]|export )[ \t]{0,80})?[\w.-]{0,80}?"""
_LINE_END = r"""(?=[ \t]{0,9}(?:$|\r|"|\\[nr"]))"""
_UNMASKED = (
    r"""(?!(?-i:True|False|None|str|string|self\.\w+)\b(?![\w@#$%*+/!-]))"""
    r"""(?!(?:\w{1,12} )?\[REDACTED|['\s]|[\[{|>]-?\s*(?:$|\\n))"""
)
_NO_PLAIN_WORD = rf"(?={_WORD}{{0,99}}[\d_@#$%*+/=!-]\w|{_WORD}{{1,99}}\d|\w{{16}})"
_CALL = r"(?!(?-i:[a-z_]|[A-Z]\w*[a-z][A-Z]|[A-Z]\w*(?=\.))[\w.]{0,80}(?:\([^\n]{0,300}\)|\[[^\n]{0,300}\]|\($))"
"""In source code, `token = next(tokens)` gives nothing away."""

# In each rule, group 1 is the text that is kept in front of the mask.
_RULES = (
    r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]{0,50}-----|\Z)",
    rf"(?a)((?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{'|'.join(_KEYS)})",
    r"(?i)(\bbearer +)(?=[\w.~+/-]{0,99}\d|[\w.~+/-]{20})[\w.~+/-]{8,}=*",
    r"(?i)(authorization: *(?:basic|token) +)[\w.~+/-]+=*",
    r"(://[^\s/:@\"]{0,200}:)[^\s/\"]{1,200}(?=@)",
    # Quoted values, after a name or a flag.
    *(
        rf"""(?i)((?:{_NAME}["']?\]?(?:: ?\w{{1,20}}(?= ?=))?\s{{0,40}}(?::=?|=>?)\s{{0,9}}"""
        rf"""|{_FLAG}(?:["'], ?| +)){quote}){value}"""
        for quote, value in (('"', r'(?:[^"\\\n]|\\.)+'), ("'", r"(?:[^'\\\n]|\\.)+"))
    ),
    rf'(?i)({_NAME}(?:\\+")?\s{{0,9}}[:=]\s{{0,9}}\\+")[^"\\\n]+',
    rf'(?i)({_FLAG}(?:\\+", ?| +)\\+")[^"\\\n]+',
    # Settings, queries and connection strings. ODBC puts braces around a value that holds a semicolon.
    rf"(?i)({_NAME}=)(?:\{{[^}}\n\"]{{1,200}}\}}(?=;)|(?!=)(?:[^\s\"'\\&;,)]|{_BACKSLASH})+)",
    rf"(?im)({_LINE_START}{_NAME}[ \t]{{0,40}}(?::(?!:)[ \t]*|(?<=\s)=(?!=)[ \t]*|=[ \t]+)){_UNMASKED}{_CALL}{_LINE}+",
    rf"(?im)({_NAME}[ \t]{{0,40}}=[ \t]{{0,9}})(?![=>]){_UNMASKED}{_CALL}(?:(?!;){_WORD})+",
    rf"""(?i)(cookie: *)(?=[\w.-]{{1,200}}=)(?:(?!'){_LINE})+""",
    rf"(?i)({_NAME}(?::\*\*|\*\*:) +){_UNMASKED}{_WORD}+",
    rf"""(?i)(name: [\w.-]{{0,80}}?{_NAME}(?:\s|\\n){{1,80}}value: )"""
    rf"""(?!\[REDACTED)(?:\\?["'])?{_LINE}+(?:\\?"(?=\s|$))?""",
    # In the middle of a sentence, a colon may be followed by plain words.
    rf"(?im)({_NAME}: *){_UNMASKED}{_CALL}{_NO_PLAIN_WORD}(?:(?!'){_WORD})+",
    rf"(?im)({_PASSWORD}: *){_UNMASKED}{_WORD}{{1,200}}{_LINE_END}",
    rf"(?i)({_FLAG} +)(?![-<$]){_UNMASKED}{_WORD}+",
    rf"(curl (?:[^\n]|\\\n){{0,500}}?(?<=\s)(?:-[a-zA-Z]{{0,5}}u|--user)"
    rf"[ =]\\?[\"']?[^\s:]{{1,200}}:)(?:(?!'){_WORD})+",
    rf"(curl (?:[^\n]|\\\n){{0,500}}?(?<=\s)-b \\?[\"']?[\w.-]{{1,200}}=)(?:(?!'){_LINE})+",
    rf"((?:(?:mysql\w{{0,9}}|mariadb) (?:[^\n|;&]{{0,300}}? )?-p|sshpass -p ?)\\?[\"']?)(?:(?!'){_WORD})+",
    rf"(?i)(<[\w:.-]{{0,40}}{_NAME}>)[^<\n\"]{{1,2000}}(?=</)",
)

# This is a quick test of whether any rule could match, and it also works on text that JSON has escaped. RE2 looks for
# all of these signs in one pass, six times as fast as `re`.
_ASSIGNED = r"""\\*["']?[\]*]*(?:[\pZ\p{Cc}]|\\[nrt])*[:=>]"""
_SIGNS = re2.compile(
    "|".join(
        (
            *_KEYS,
            r"PRIVATE KEY|://[^\s/:@]*:[^\s/]+@|curl |(?:mysql|mariadb|sshpass)[^\n]* -p",
            rf"""(?i:(?:{_NAMES})(?:{_ASSIGNED}|\\*",\s*\\*"value|(?:\s|\\n)+value:)"""
            rf"""|-[\w-]*(?:{_NAMES})[ "'\\]|bearer )""",
        )
    ).encode()
)


def may_hold_secret(text: str) -> bool:
    return _SIGNS.search(text.encode(errors="replace")) is not None


def masked(text: str) -> str:
    for rule in _RULES:  # They are compiled when the first secret is met, since most episodes have none.
        text = re.sub(rule, rf"\1{MASK}", text)
    return text


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name[-60:]) is not None


def is_secret_flag(word: object) -> bool:
    """Whether the next word of a command line is a secret."""
    return isinstance(word, str) and _SECRET_FLAG.match(word) is not None

"""Finds secrets by their own format, or by the command or the URL around them.

The patterns are RE2. A match's first group is kept before `REDACTED`, and its second after it.
"""

import re

from runspan._core.redaction.names import looks_random
from runspan._core.redaction.scanning import compile_pattern

# The start of a word, also after an escape such as \n or %20 in text that was encoded once more.
_START = r"(^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|\[[0-9;]*m)"

# Each provider's prefixes, and what follows them.
TOKENS = {
    "1Password": r"ops_eyJ[\w=-]{40,}",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "Airtable": r"pat[A-Za-z0-9]{14}\.[a-f0-9]{40,}",
    "Atlassian": r"AT(?:AT|CT)T3[\w=-]{30,}|ATBB[A-Za-z0-9]{28,}",
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|(?:ABSK|bedrock-api-key-)[\w+/=]{32,}",
    "Cerebras": r"csk-[a-z0-9]{32,}",
    "Databricks": r"(?:dapi|dose|dkea)[a-f0-9]{32}(?:-\d)?",
    "DigitalOcean": r"do[opr]_v1_[a-f0-9]{40,}",
    "Docker": r"dckr_(?:pat|oat)_[\w-]{20,}",
    "Doppler": r"dp\.(?:pt|st|sa|ct|scim|audit)\.[\w.-]{36,}",
    "Figma": r"fig[dur]_[\w-]{36,}",
    "Fireworks": r"fw_[A-Za-z0-9]{22,}",
    "GitHub": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}",
    "GitLab": r"gl(?:pat|rt|rtr|dt|oas|cbt|ptt|ft|imt|agent|soat|ffct|wt)-[\w.-]{20,}",
    "Google": r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{40,}",
    "Grafana": r"glsa_[A-Za-z0-9]{32}_[a-f0-9]{8}|glc_[A-Za-z0-9+/=]{32,}",
    "Groq": r"gsk_[A-Za-z0-9]{30,}",
    "Hugging Face": r"(?:hf|hf_oauth|api_org)_[A-Za-z0-9]{30,}",
    "JSON Web Tokens": r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",
    # A header and then a payload, which starts with ".eyJ" at one of base64's three offsets
    "JSON Web Tokens in base64": r"ZXlK[\w+/-]{8,}(?:LmV5S|5leU|uZXlK)[\w+/\\-]{8,}={0,2}",
    "LangSmith": r"lsv2_[a-z]{2}_\w{20,}",
    "Linear": r"lin_(?:api|oauth)_[A-Za-z0-9]{32,}",
    "Logfire": r"pylf_v\d_\w{30,}",
    "Netlify": r"nf[pcoub]_[A-Za-z0-9]{32,}",
    "Notion": r"(?:ntn|secret)_[A-Za-z0-9]{40,}",
    "npm": r"npm_[A-Za-z0-9]{30,}",
    "NVIDIA": r"nvapi-[\w-]{40,}",
    "OpenAI and DeepSeek": r"sk-[A-Za-z0-9]{20}[\w-]*",
    "OpenAI, Anthropic, OpenRouter, Langfuse": r"sk-(?:proj|svcacct|admin|ant|or|lf)-[\w-]{16,}",
    "Perplexity": r"pplx-[A-Za-z0-9]{32,}",
    "Pinecone": r"pc(?:sk|key)_\w{40,}",
    "PlanetScale": r"pscale_(?:tkn|pw|oauth)_[\w.=-]{32,}",
    "Postman": r"PMAK-[a-f0-9]{24}-[a-f0-9]{34}",
    "PyPI": r"pypi-AgE[\w-]{20,}",
    "Replicate": r"r8_[A-Za-z0-9]{30,}",
    "SendGrid": r"SG\.[\w-]{16,}\.[\w-]{16,}",
    "Sentry": r"sntry[suai]_[\w+/=]{40,}",
    "Shopify": r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}",
    "Slack": r"xox(?:e\.xox)?[abcdeoprs]-[A-Za-z0-9-]{10,}|xapp-\d-[A-Za-z0-9-]{10,}",
    "Square": r"sq0(?:atp|csp)-[\w-]{22,}",
    "Stripe": r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{16,}",
    "Supabase": r"sb_secret_[\w-]{20,}|sbp_(?:oauth_|v0_)?[a-f0-9]{40}",
    "Tailscale": r"tskey-[a-z]+-[\w-]{20,}",
    "Tavily": r"tvly-(?:dev-|prod-)?[A-Za-z0-9]{24}[\w-]*",
    "Telegram": r"(?:bot)?\d{8,10}:AA[\w-]{32,}",
    "Together": r"tgp_v1_[\w-]{32,}",
    "Vault": r"hv[sbr]\.[\w-]{24,}",
    "xAI": r"xai-[A-Za-z0-9]{32,}",
}

# These match credentials and little else, so a match is worth reporting in anyone's trace.
CREDENTIAL_PATTERNS = (
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)",
    f"{_START}(?:{'|'.join(TOKENS.values())})",
    r"(hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
    # user:password@host. Digits and then a slash are a port, and not a password.
    r"(:\\*/\\*/[^\s:/@\"']*:)(?:\d*[^\s\d/\"'\\${][^\s\"']*|\d+)(@[\w\[])",
    r"((?i:bearer) +)(?:[\w.~+/-]{20,}|[\w.~+/-]*\d[\w.~+/-]{6,}|[\w.~+/-]{6,}\d[\w.~+/-]*)=*",
)

# A command may go on over several lines, or be printed as a list in JSON, Python or YAML.
_NEXT_LINE = r"(?:\\\r?\n|,\r?\n|\r?\n[+ \t]*- )"
_OPTIONS = rf"\b(?:[^\n|;&]|{_NEXT_LINE})*?(?:[ \t\"']|{_NEXT_LINE})"
_GAP = rf"(?:\\*[\"']?(?:[ =,]|{_NEXT_LINE})(?:[ \t]|{_NEXT_LINE})*)"
_QUOTE = r"\\*['\"]?"
_ARGUMENT = r"[^\s\"'\\$,-][^\s\"'\\]*"
_PARAMETER = r"(?:^|[?&#;]|\\u0026|%3F|%26)"
_PARAMETER_VALUE = r"[^\s&#\"'<>\\]"
CONTEXT_PATTERNS = (
    r"(://)[\w-]{20,}(@\w)",  # a token as a URL's user
    r"(\w:)[^\s:\"']+(@(?:tcp|unix)\()",  # Go's data source names
    rf"(?i)({_PARAMETER}(?:sig|signature|x-(?:amz|goog)-signature)(?:=|%3D)){_PARAMETER_VALUE}+",
    r"(\bBasic +)(?:[A-Za-z+/]*[0-9][A-Za-z0-9+/]{10,}=*|[A-Za-z0-9+/]{10,}=+)",
    r"(?i)(\bIDENTIFIED (?:WITH \w+ )?(?:BY|AS) (?:PASSWORD )?\\*['\"])[^'\"\\]+",
    r"(\bHTTP(?:Basic|Digest)Auth\([^,()\n]+, *['\"])[^'\"]+",
    rf"(\b(?:curl|wget|http){_OPTIONS}(?:-[a-zA-Z]*[uU]|--(?:proxy-)?user|-a)"
    rf"{_GAP}?{_QUOTE}[^\s:]+:){_ARGUMENT}",
    rf"(\b(?:mysql|mariadb)\w*{_OPTIONS}-p{_QUOTE}){_ARGUMENT}",
    rf"(\b(?:login|sshpass|mongosh|mongo|mongodump){_OPTIONS}-p{_GAP}?{_QUOTE}){_ARGUMENT}",
    rf"(\b(?:redis-cli{_OPTIONS}-a|sqlcmd{_OPTIONS}-P|ldap\w+{_OPTIONS}-w){_GAP}{_QUOTE})"
    + _ARGUMENT,
    rf"(\bsecret set{_OPTIONS}(?:-b|--body){_GAP}{_QUOTE}){_ARGUMENT}",
    rf"(\b(?:htpasswd -\w*b\w*(?: \S+){{2}}|ConvertTo-SecureString(?: -String)?) {_QUOTE})"
    + _ARGUMENT,
    # What is piped to a command that reads a password
    rf"(\b(?:echo|printf)(?: -n)? {_QUOTE}){_ARGUMENT}"
    rf"({_QUOTE} *\|[^\n|;&]*(?:--password-stdin|--with-token|chpasswd|sudo -S|passwd --stdin))",
    r"(?m)(^[\w.*-]+:(?:\d432|\*):[\w*-]+:[\w*-]+:)\S+$",  # .pgpass
)

# `--user name:password`, whatever the command is. A list of arguments may not name the command.
USER_OPTION = (
    rf"((?:^|[\s\"'])(?:--(?:proxy-)?user|--auth|-u){_GAP}{_QUOTE}([\w.@+-]+):)({_ARGUMENT})"
)


def without_users_passwords(data: bytes) -> bytes:
    """Redacts `--user name:password`, but not a Unix `user:group`."""

    def masked(match: re.Match[bytes]) -> bytes:
        name, value = match[2], match[3]
        is_group = value.isdigit() or value in (name, b"root", b"nogroup", b"staff", b"users")
        is_harmless = is_group or len(value) < 4 or value.startswith(b"/")
        return match[0] if is_harmless else match[1] + b"REDACTED"

    return compile_pattern(USER_OPTION).sub(masked, data)  # type: ignore[no-any-return]


# These parameters also carry ordinary words, as in `?state=massachusetts`.
OAUTH_PARAMETER = rf"(?i)({_PARAMETER}(?:state|code|key)(?:=|%3D))({_PARAMETER_VALUE}{{12,}})"


def without_oauth_values(data: bytes) -> bytes:
    """Redacts a URL's `state`, `code` or `key` if its value looks random."""

    def masked(match: re.Match[bytes]) -> bytes:
        is_secret = looks_random(match[2].decode(errors="replace"))
        return match[1] + b"REDACTED" if is_secret else match[0]

    return re.sub(OAUTH_PARAMETER.encode(), masked, data)

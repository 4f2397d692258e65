"""What a secret looks like. Patterns are RE2, and their first group, if any, is kept."""

# A key is secret if it ends with one of these, whatever its case and separators.
SECRET_KEYS = (
    "access key",
    "account key",
    "api key",
    "authorization",
    "connection string",
    "cookie",
    "credential",
    "credentials",
    "encryption key",
    "passphrase",
    "passwd",
    "password",
    "private key",
    "secret",
    "secret key",
    "signing key",
    "subscription key",
    "token",
)
HARMLESS_KEYS = ("pagetoken", "nexttoken", "eostoken", "bostoken", "padtoken", "firsttoken")

# The start of a word, also after an escape such as \n or %20 in text that was encoded once more.
_START = r"(^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2})"
_PROVIDER_TOKENS = (
    r"sk-(?:proj|ant|svcacct|admin|or|lf)-[\w-]{16,}",  # OpenAI, Anthropic, OpenRouter, Langfuse
    r"sk-[A-Za-z0-9]{20}[\w-]*",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{16,}",  # Stripe
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/=]{32,}",  # AWS, Bedrock
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w.-]{20,}",  # GitHub, GitLab
    r"xox[abeprs]-[A-Za-z0-9-]{10,}|xapp-\d-[A-Za-z0-9-]{10,}",  # Slack
    r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}",  # Hugging Face, npm, Groq, Replicate
    r"(?:xai|pplx)-[A-Za-z0-9]{32,}|lsv2_[a-z]{2}_\w{20,}",  # xAI, Perplexity, LangSmith
    r"pypi-AgE[\w-]{20,}|SG\.[\w-]{16,}\.[\w-]{16,}",  # PyPI, SendGrid
    r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # JSON Web Tokens
)

# These match credentials and little else, so a match is worth reporting in anyone's trace.
CREDENTIAL_PATTERNS = (
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)",
    f"{_START}(?:{'|'.join(_PROVIDER_TOKENS)})",
    r"(hooks\.slack\.com/services/)[\w/]+",
    r"(://[^\s:/@\"']*:)[^\s/\"']+(@)",
    r"((?i:bearer) +)(?:[\w.~+/-]{20,}|[\w.~+/-]*\d[\w.~+/-]{6,}|[\w.~+/-]{6,}\d[\w.~+/-]*)=*",
)
CONTEXT_PATTERNS = (
    r"(?i)((?:authorization|cookie): *)[^\s\"'\\][^\r\n\"'\\]*",
    r"(?i)([?&#;](?:state|code|key|sig|signature|x-(?:amz|goog)-signature)=)[^\s&#\"'<>\\]+",
    r"(?i)(--(?:password|token|api-key|secret) +)[^\s\"'\\-][^\s\"'\\]*",
)


def assignment_patterns(names: str) -> tuple[str, ...]:
    """Patterns for `name = value` and `"name": "value"` in text; `names` is an alternation."""
    key = rf"(?i)((?:{names})\\*[\"']?[ \t]*(?:=>|[:=])[ \t]*"
    return (
        key + r'")(?:[^"\\\n]|\\.)+',
        key + r"b?')[^'\n]+",
        key + r'\\+")[^"\\\n]+',
        key + r")(?:[^\s\"'\\,;&=>{}\[(b]|b[^'\s])[^\s\"'\\,;&}]*",
    )

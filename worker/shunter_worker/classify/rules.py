"""The built-in rules. The first that matches wins, so a named cause comes before the wrapper that carries it.

`cause.py` says how to read their patterns.
"""

from shunter.model.failures import Category
from shunter_worker.classify.cause import Cause

CAUSES = (
    Cause(
        Category.CRASHED,
        "The CLI ran out of memory: give the worker more, or lower its concurrency.",
        (
            r"out of memory|heap limit|allocation (of~)?failed",
            r"cannot allocate memory|\benomem\b|\boom kill|memory error",
        ),
    ),
    Cause(
        Category.CRASHED,
        "The CLI could not use its own local data: check the worker's disk, or lower max_concurrency.",
        (r"database~(locked|damaged|corrupt|malformed)|\bsqlite (busy|corrupt|error)|disk i/o error",),
    ),
    Cause(
        Category.CONFIG,
        "Check the backend's command, and that the CLI is a version that Shunter supports (`shunter doctor`).",
        (
            r"(unknown|unexpected|unrecognized|unrecognised|invalid) (option|argument|flag|subcommand|command)s?[:\s]"
            r"[^\n]{0,3}(-|'|\w{1,40}(,|$|\n))",
            r"not enough arguments|required arguments? (were|was) not|argument~(missing|cannot be used)",
            r"invalid values?(:| ~for '-)|option '-~is invalid|requires --|cannot use both|a value is required for",
            r"no (input|prompt) provided|input must be provided|failed to read (prompt|output schema)",
        ),
    ),
    Cause(
        Category.CONFIG,
        "Run the worker as a user other than root, or give the job less than unsafe access.",
        ("cannot be used with root",),
    ),
    Cause(
        Category.LIMIT,
        "The CLI stopped at a limit on turns or spending, or in a loop: raise the limit, or split the task.",
        (
            r"max(imum)? (number of )?(session )?turns|(turn|step|iteration|thread|depth) limit",
            r"(usd|max|maximum|token|session|rollout) budget|budget exhausted",
            r"loop (was )?detected|potential loop",
        ),
    ),
    Cause(
        Category.INVALID_OUTPUT,
        "Simplify the schema, or describe the wanted answer in the prompt.",
        (r"valid structured output|structured output retr|does not match (the )?required schema",),
    ),
    Cause(
        Category.REFUSED,
        "The provider declined the content. Reword the prompt and submit a new job.",
        (
            r"content (filter|policy|management policy|moderation)|(usage|cyber|safety|use) polic(y|ies)",
            r"(prohibited|unsafe|harmful|disallowed) content|(content|prompt|message|request|chat)~\bflagged",
            r"flagged (this|as|for)|safety (settings|reasons|system|filter|classifier|check|concern|risk)",
            r"(blocked|stopped|reason)\W{0,4}(due to |by |for )?(safety|recitation|blocklist|spii|refusal)",
            r"\brecitation\b|invalid prompt|content can't be shown|cyber security|trusted access|safeguards",
            r"(response|prompt|output) (was )?blocked|forbidden terms",
            r"personally identifiable|unable to respond to this",
        ),
    ),
    Cause(
        Category.QUOTA,
        "The account has no credit left: add some, then run `shunter resume BACKEND`.",
        (
            r"(credits?|balance|funds)~(too low|depleted|exhausted|run out|used up|insufficient)",
            r"(out of|insufficient|no|not enough|requires more) (\b\w{1,12}\b )?(credits?|balance|funds|usage)\b",
            r"insufficient quota|payment required|billing (hard limit|error|not active|account|is not|to be enabled)",
            r"spend(ing)? (limit|cap)|usage not included",
            r"(extra usage|usage credits)~required|budget (has been )?exceeded",
            r"upgrade to plus|allocation has been disabled|account is not active|used (up )?all~(usage|credits)",
        ),
        statuses=(402,),
    ),
    Cause(
        Category.QUOTA,
        "The day's quota is spent: jobs resume when it resets. A paid tier or another model has more.",
        (r"per day|daily~(quota|limit)|\b[rt]pd\b|\blimit: 0\b",),
        daily=True,
    ),
    Cause(
        Category.RATE_LIMIT,
        "Lower this backend's max_concurrency, or raise the account's rate limit.",
        (r"per min|per second|\b[rt]pm\b|not your usage limit|temporarily limiting|too many tokens,|concurren~limit",),
    ),
    Cause(
        Category.CONTEXT_OVERFLOW,
        "Shorten the prompt, or use a model with a larger context window.",
        (
            r"context (window|length|limit|size|overflow)|maximum context|ran out of room",
            r"(prompt|input|request|conversation|payload|message|entity|(?<!err_)string)s? "
            r"(is |was )?too (long|large|big)",
            r"(input|prompt|payload|token count)~exceeds?~(max|limit)|too many (input tokens|total text bytes)",
            r"exceeded model token limit|string above max length|input token count is|compact~thrashing",
            r"(image|pdf|attachment)s?\b~(too (large|big)|exceeds?)",
        ),
        statuses=(413,),
    ),
    Cause(
        Category.CRASHED,
        "The CLI garbled its own conversation, and the provider refused it. A new run starts a sound one.",
        (
            r"tool use concurrency|/rewind|roles must alternate|(final|first) block~thinking|expected~thinking~found",
            r"tool (use|result|call)~(without|must (be|have)|mismatch)",
            r"(unexpected|duplicate|orphaned)~tool (use|result)",
            r"thinking~blocks?~(cannot|must)|(invalid|missing|corrupted)~(thought signature|signature~thinking)",
            r"no tool (output|call) found|function (call|response) (turn|parts)|provided without its required",
            r"content blocks must|encrypted content|item with id~not found|previous response~not found",
            r"no (low|high) surrogate",
        ),
    ),
    Cause(
        Category.TRUNCATED_OUTPUT,
        "Ask for a shorter answer, or raise the model's output limit.",
        (
            r"output (token )?(max|limit)|reason\W{1,5}length|(reason\W{1,5}|(ended|stopped) ~)max (output )?tokens",
            r"(response|output|answer) (was )?(truncated|cut off)|(hit|reached|exceeded)~max output tokens",
        ),
    ),
    Cause(
        Category.OVERLOADED,
        "The provider has no room for this model now; another model or provider gets around it.",
        (
            r"overloaded|(server|service|model|api) overload|upstream connect error",
            r"(at|no|over|insufficient|out of) capacity|capacity (exhausted|exceeded|constraint)",
            r"(high|heavy) (demand|load|traffic)|server is busy|servers are~busy",
        ),
    ),
    Cause(
        Category.QUOTA,
        "The plan's allowance is spent: jobs resume when it resets, or add credit and run `shunter resume BACKEND`.",
        (
            r"(usage|session|weekly|monthly|hour|opus|sonnet|plan|subscription) (limit|cap\b|quota)",
            r"(hit|reached) your (?![^\n]{0,20}rate)~limit|(?m:^\W{0,4}limit reached)|limit (will )?resets?\b",
        ),
    ),
    Cause(
        Category.QUOTA,
        "The quota is spent: jobs resume when it resets, or raise it and run `shunter resume BACKEND`.",
        (
            r"(exceeded|exhausted|reached|out of) (your |the |its )?(\b\w{1,12}\b )?(quota|capacity)",
            r"quota (has been |is |was )?(exceeded|exhausted|reached|will reset|limit)|terminal quota",
        ),
        ambiguous=True,
    ),
    Cause(
        Category.RATE_LIMIT,
        "Lower this backend's max_concurrency, or raise the account's rate limit.",
        (
            r"rate limit|too many (concurrent )?requests|requests too (quickly|fast)",
            r"resource (has been )?exhausted|throttl|slow down",
        ),
        statuses=(429,),
        ambiguous=True,
    ),
    Cause(
        Category.NETWORK,
        "TLS failed: check the worker's clock, and give the CLI the certificate authority of any proxy.",
        (
            r"certificate|self signed|\b(ssl|tls)\b~(error|fail|handshake|alert|connection)",
            r"unable to verify|issuer cert|http2 error|\beproto\b",
        ),
    ),
    Cause(
        Category.NETWORK,
        "Check the worker's route to the provider: DNS, proxy, firewall and base URL.",
        (
            r"\be(conn(refused|reset|aborted)|notfound|ai again|hostunreach|netunreach|netdown)\b|getaddrinfo",
            r"connection refused|\bdns\b|name resolution|(resolve|lookup) (host|address)|name or service not known",
            r"(network|host) (is )?unreachable|no route to host|proxy authentication|(connect|connection) time(d )?out",
            r"connect etimedout|(token|login|refresh)~(error sending request|fetch failed)",
            r"(token|login|refresh)~request to\s{1,302}failed",  # across the blanked link
        ),
        statuses=(407,),
    ),
    Cause(
        Category.CONFIG,
        "This account cannot use that model: check the job's or the backend's `model`, and update the CLI.",
        (
            r"models?\b(?! metadata)~(not (found|exist|supported|available)|unsupported|deprecated|retired)",
            r"(unknown|invalid|unsupported|no such) model|model not found|issue with the selected model",
            r"(not have|no|(?<=[a-z]n)'t have) access to (the |this )?model",
            r"newer version|(update|upgrade) (to the latest|claude|codex)",
            r"(not available|not included|unavailable) (with|on|in|for)~plan|must be verified|model id\b~supported",
            r"model identifier|deployment~not (exist|found)|version~no longer supported|needs an update",
        ),
    ),
    Cause(
        Category.AUTH,
        "Log the CLI in again or give it a valid key (see `shunter doctor`), then run `shunter resume BACKEND`.",
        (
            r"(invalid|incorrect|missing|no|expired|bad|malformed|without) (\b\w{1,12}\b )?"
            r"(api key|bearer|credential|auth(entication|orization)?\b|(access|refresh|oauth|id) token|grant)",
            r"(api key|credentials?|sso session|(access|refresh|oauth|auth|security|bearer|session) token)~"
            r"(invalid|not valid|expired|revoked|missing|not found|not set|leaked|could not|required|disabled)",
            r"token (has |is |was )?(expired|revoked|invalidated)|invalid token",
            r"refresh(ing)? (the |your )?(access )?token|token (refresh|exchange)",
            r"unauthori[sz]ed|unauthenticated|not (logged in|signed in|authenticated)|(log|sign)(ing)? in again|/login",
            r"(failed|unable) to (log in|sign in|authenticate)",
            r"please (log|sign) in|(login|auth) (is )?(required|expired)",
            r"auth(entication|orization)? (failed|cancell?ed|required|method|timed out|consent)|authentication error",
            r"(specify|set|missing)~api key|(not|to) load~credentials|manual authorization|re authenticate",
            r"token data is not|api key helper|default credentials|unregistered callers|consent could not",
        ),
        statuses=(401,),
    ),
    Cause(
        Category.AUTH,
        "The account may not use this service: check its plan, project and region, then `shunter resume BACKEND`.",
        (
            r"(organization|account|workspace|project|consumer)~(disabled|suspended|deactivated|banned|on hold)",
            r"deactivated workspace|(caller|key|account|organization)~not have (permission|access)",
            r"permission_(denied|error)",
            r"permission '~denied|(service|access|api)~(been|is) (disabled|suspended|revoked)|violation of terms",
            r"not (yet )?authori[sz]ed|(missing|insufficient|meet|required) (authentication )?scope",
            r"access denied exception",
            r"not eligible|ineligible|google cloud project|verify your account|valid license|subscription required",
            r"only authorized for|request not allowed|(location|country|region|territory)~not supported",
            r"(not available|unavailable|not supported|unsupported) (in )?(your |this )?(location|country|region)",
            r"(\b403\b|forbidden|denied)[^\n]{0,200}?\b(key|account|organization|project|subscription|token)\b",
            r"\b(key|account|organization|project)\b~(blocked|denied|restricted|terminated|not (allowed|permitted))",
            r"has not been used in project|not a member of",
        ),
    ),
    Cause(
        Category.NETWORK,
        "The request was refused with no word of a key or an account: check any proxy or firewall, and the base URL.",
        (r"\bforbidden\b|access denied",),
        statuses=(403,),
    ),
    Cause(
        Category.OVERLOADED,
        "The provider failed on its side: check its status page. A backend from another provider gets around it.",
        (
            r"internal server error|server (had an |side )?(error|issue)",
            r"(service|temporarily|currently) unavailable",
            r"bad gateway|gateway time out|error occurred while processing",
            r"no (healthy|available) (upstream|account|server)",
            r'"api_error"|status\W{1,5}(unavailable|internal)\b|backend error',
        ),
        statuses=(*range(499, 600),),
    ),
    Cause(
        Category.TIMEOUT,
        "The provider stopped answering. If it recurs, look for a proxy that holds back streamed responses.",
        (
            r"timed out|(idle|request|body|headers|read|stream|response) timeout",
            r"timeout (error|waiting|after|exceeded)",
            r"deadline (exceeded|expired)|\betimedout\b|(stream|response)~stalled|due to (a )?timeout",
        ),
        statuses=(408,),
    ),
    Cause(
        Category.EMPTY_OUTPUT,
        "The model said nothing. If it recurs, reword the prompt or use another model.",
        (
            r"empty (text )?(response|reply|output)|without a finish reason|model stream ended",
            r"no (last agent message|(final )?response text|visible output|candidates)",
            r"malformed function call|invalid (stream|chunk)|only (returned )?(thoughts|thinking)",
        ),
    ),
    Cause(
        Category.CONFIG,
        "The provider rejected the request as malformed: check the backend's model and base URL, and update the CLI.",
        (r"invalid (request|argument)|(?<!err_)bad request|entity was not found|not found error",),
        statuses=(400, 404, 405, 422),
    ),
    Cause(
        Category.NETWORK,
        "The connection to the provider broke: check the worker's network and any proxy or gateway.",
        (
            r"(connection|network|transport|socket|proxy) (was |is )?"
            r"(error|fail|reset|closed|dropped|lost|aborted|hang up|disconnected|interrupted|problem|issue)",
            r"(unable|failed|could not|cannot|can't) (to )?(connect|reach)",
            r"fetch failed|failed to fetch|sending request",
            r"premature close|other side closed|broken pipe|\bepipe\b|und err",
            r"(error: |^)terminated\b|decoding response|unexpected eof|web socket|proxy or gateway|waiting for network",
            r"incomplete json segment|unexpected line format|internet connection",
            r"request to~failed|closed (unexpectedly|before|mid)",
            # A whole sentence after codex's wrapper is the provider's own report, not the transport's.
            r"stream (closed|ended|error)|stream disconnected(?! before completion: [^\n]{1,400}[.!](?m:$))",
        ),
    ),
    Cause(
        Category.OVERLOADED,
        "The provider gave up on the reply: check its status page. A backend from another provider gets around it.",
        ("stream disconnected",),
    ),
    Cause(
        Category.WORKSPACE,
        "Free some disk space on the worker.",
        (r"no space left|\benospc\b|disk (is )?full",),
    ),
    Cause(
        Category.CONFIG,
        "Fix the CLI's installation or its own settings on that worker; `shunter doctor` checks them.",
        (
            r"trusted (directory|folder)|folder is not trusted|: not found|no such file|\benoent\b",
            r"(command|executable|program|binary)~not found|access is denied",
            r"(error|failed|invalid|unable)~(config(uration)?\b|settings)|(config\.toml|settings\.json)|codex home",
            r"(config(uration)?|settings)\b~(corrupt|malformed|invalid|not valid)",
            r"(invalid|not (a )?valid)~schema|schema~(invalid|not valid|not a valid)|missing environment variable",
            r"(cannot|can't) be (launched|run|started)|--[a-z-]{2,40} (requires|can only|cannot|is only)",
            r"cannot find (module|package)|module not found|missing optional dependency|requires~(node|git bash)",
            r"permission denied|\be(acces|rofs|isdir|notdir)\b|read only file system|(is|not) a directory",
            r"exec format error|glibc|unsupported platform",
            r"session~(already (exists|in use)|not found)|no conversation found|raw mode is not|not a (terminal|tty)",
            r"(unsupported|unknown|invalid|unrecognized) (parameter|value|request argument)|extra inputs are not",
            r"sandbox~(fail|missing|unavailable|not)|fatal sandbox|\bbwrap\b|isn't available in this environment",
        ),
    ),
    Cause(
        Category.NETWORK,
        "The reply was not the provider's JSON: check the base URL, and any proxy or gateway.",
        (r"unexpected (token|end of)~json|(parse|decode)~(response|stream|chunk)",),
    ),
    Cause(
        Category.CRASHED,
        "Read the attempt's stderr, and try another version of the CLI.",
        (
            r"panic|segmentation fault|\bsig(segv|abrt|bus|ill|kill|term)\b",
            r"core dumped|illegal instruction|bus error|trace trap",
            r"\b(type|reference|range|syntax|assertion) error\b|is not (an object|a function|defined|iterable)",
            r"cannot read propert|stack (overflow|size)|overflowed its stack",
            r"(uncaught|unhandled)~(exception|rejection)",
            r"died unexpectedly|turn aborted|operation (was )?(cancell?ed|aborted)|(?m:^aborted\b)",
            r"traceback \(most|has crashed|fatal (runtime )?error",
            r"(?m:^killed\b)|assertion failed|invalid string length",
        ),
    ),
    Cause(
        Category.OVERLOADED,
        "The provider failed on its side: check its status page. A backend from another provider gets around it.",
        ("internal error",),  # last, as the CLIs wrap their own faults in these words too
    ),
)

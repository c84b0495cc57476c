//! The codes of a reply.

/// Zero or one of Torque's error numbers. Clients exit with it, modulo 256.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

macro_rules! codes {
    ($($name:ident = $number:literal $phrase:literal,)*) => {
        impl Code {
            $(pub const $name: Self = Self($number);)*

            /// The words that start the text of a refusal. Scripts look for them.
            pub fn phrase(self) -> &'static str {
                match self {
                    $(Self::$name => $phrase,)*
                    _ => "Request refused",
                }
            }
        }
    };
}

codes! {
    OK = 0 "No error",
    UNKNOWN_JOB = 15001 "Unknown Job Id Error",
    UNKNOWN_ATTRIBUTE = 15002 "Unknown attribute",
    READ_ONLY = 15003 "Attribute is read-only",
    INVALID_REQUEST = 15004 "Invalid request",
    UNKNOWN_REQUEST = 15005 "Unknown request",
    NOT_PERMITTED = 15007 "Unauthorized Request",
    HOST_NOT_ALLOWED = 15010 "Host not allowed",
    JOB_EXISTS = 15011 "Job already exists",
    SYSTEM = 15012 "System error",
    UNKNOWN_SIGNAL = 15015 "Unknown/illegal signal name",
    BAD_VALUE = 15016 "Illegal attribute or resource value",
    RUNNING = 15017 "Cannot modify attribute while job running",
    WRONG_STATE = 15018 "Request invalid for state of job",
    UNKNOWN_QUEUE = 15020 "Unknown queue",
    NOT_AUTHENTICATED = 15021 "Not authenticated",
    QUEUE_DISABLED = 15023 "Queue is not enabled",
    QUEUE_ACCESS = 15024 "Access to queue is denied",
    BAD_USER = 15025 "Bad UID for job execution",
    QUEUE_EXISTS = 15027 "Queue already exists",
    QUEUE_BUSY = 15029 "Queue is in use",
    NOT_SUPPORTED = 15031 "Not supported",
    UNKNOWN_RESOURCE = 15037 "Unknown resource type",
    EXCEEDS_LIMITS = 15038 "Job exceeds queue resource limits",
    NO_DEFAULT_QUEUE = 15039 "No default queue",
    NOT_RERUNNABLE = 15040 "job is not rerunnable",
    NOT_ROUTABLE = 15041 "No destination takes the job",
    MOM_REFUSED = 15043 "Execution server rejected request",
    UNAVAILABLE = 15046 "Resource temporarily unavailable",
    BAD_GROUP = 15047 "Bad GID for job execution",
    QUEUE_FULL = 15048 "Maximum number of jobs already in queue",
    BAD_DEPENDENCY = 15056 "Invalid Job Dependency",
    BAD_ENCODING = 15058 "Malformed message",
    MUST_RUN_ELSEWHERE = 15059 "Job must run where its files are",
    SHUTTING_DOWN = 15062 "Server shutting down",
    UNKNOWN_NODE = 15064 "Unknown node",
    NO_NODES = 15066 "Server has no node list",
    NODE_EXISTS = 15068 "Node already exists",
    MOM_UNREACHABLE = 15072 "Server could not connect to MOM",
    ALREADY_IN_QUEUE = 15127 "Job is already in destination queue.",
    USER_QUEUE_FULL = 15076 "Maximum number of jobs already in queue for user",
    NO_INTERACTIVE = 15078 "Queue does not allow interactive jobs",
    NO_BATCH = 15079 "Queue does not allow batch jobs",
    NO_RERUNNABLE = 15080 "Queue does not allow rerunable jobs",
    NO_UNRERUNNABLE = 15081 "Queue does not allow nonrerunable jobs",
    BAD_ARRAY = 15083 "Bad Job Array Request",
    JOB_NOT_FOUND = 15086 "Job not found",
    NO_FAULT_TOLERANT = 15087 "Queue does not allow fault tolerant jobs",
    NO_FAULT_INTOLERANT = 15088 "Queue does not allow fault intolerant jobs",
    NO_ARRAYS = 15089 "Queue does not allow job arrays",
    BUSY = 15134 "Server busy",
    NO_CONNECTION = 15135 "Connection not found",
    ALREADY_ASLEEP = 15147 "Nodes can not be changed from one low power state directly to another.",
    NO_POWER_CONTROL = 15148 "The node does not support changing the power state.",
    NODE_HAS_JOBS = 15150 "Can't change power state on a node which has running jobs.",
}

/// A request that was not carried out, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Rejection {
    pub code: Code,
    pub text: String,
}

impl Code {
    /// A rejection that is the standard phrase alone.
    pub fn plain(self) -> Rejection {
        Rejection { code: self, text: self.phrase().into() }
    }

    /// A rejection in Torque's form, `phrase MSG=detail`.
    pub fn because(self, detail: impl std::fmt::Display) -> Rejection {
        Rejection { code: self, text: format!("{} MSG={detail}", self.phrase()) }
    }
}

impl Rejection {
    /// The text without the standard phrase, if it has more than that.
    pub fn detail(&self) -> &str {
        self.text.split_once(" MSG=").map_or(&self.text, |(_, detail)| detail)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The peer answered, and did nothing.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// No answer came, so the peer may or may not have acted.
    #[error(transparent)]
    Unanswered(#[from] super::WireError),
}

impl From<std::io::Error> for CallError {
    fn from(error: std::io::Error) -> Self {
        Self::Unanswered(error.into())
    }
}

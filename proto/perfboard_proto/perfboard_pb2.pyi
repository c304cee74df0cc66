from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TcbMessageType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RunPerfRecord: _ClassVar[TcbMessageType]
    CancelAnalysis: _ClassVar[TcbMessageType]
    StartUsageTransfer: _ClassVar[TcbMessageType]
    StopUsageTransfer: _ClassVar[TcbMessageType]
    ReportToFront: _ClassVar[TcbMessageType]
    TotalUsage: _ClassVar[TcbMessageType]
    Error: _ClassVar[TcbMessageType]
    Ack: _ClassVar[TcbMessageType]
    Progress: _ClassVar[TcbMessageType]
    GetStatus: _ClassVar[TcbMessageType]
    Status: _ClassVar[TcbMessageType]
    GetAbilities: _ClassVar[TcbMessageType]
    Abilities: _ClassVar[TcbMessageType]
    ListProcesses: _ClassVar[TcbMessageType]
    Processes: _ClassVar[TcbMessageType]
    ListRuns: _ClassVar[TcbMessageType]
    Runs: _ClassVar[TcbMessageType]
    GetReport: _ClassVar[TcbMessageType]
    ReadFile: _ClassVar[TcbMessageType]
    FileChunk: _ClassVar[TcbMessageType]
    RemoveRun: _ClassVar[TcbMessageType]
    KeepRun: _ClassVar[TcbMessageType]
    StartWatch: _ClassVar[TcbMessageType]
    StopWatch: _ClassVar[TcbMessageType]
    TakeSnapshot: _ClassVar[TcbMessageType]
    WatchState: _ClassVar[TcbMessageType]
    FollowRun: _ClassVar[TcbMessageType]
    UnfollowRun: _ClassVar[TcbMessageType]
    LiveProfile: _ClassVar[TcbMessageType]
    CommandOutput: _ClassVar[TcbMessageType]
    AnalyzeRun: _ClassVar[TcbMessageType]
    AnalysisChunk: _ClassVar[TcbMessageType]
    GetLoad: _ClassVar[TcbMessageType]
    Load: _ClassVar[TcbMessageType]
    ListEvents: _ClassVar[TcbMessageType]
    Events: _ClassVar[TcbMessageType]
    Ping: _ClassVar[TcbMessageType]
    Pong: _ClassVar[TcbMessageType]
    GetWatchTotals: _ClassVar[TcbMessageType]
    WatchTotals: _ClassVar[TcbMessageType]
RunPerfRecord: TcbMessageType
CancelAnalysis: TcbMessageType
StartUsageTransfer: TcbMessageType
StopUsageTransfer: TcbMessageType
ReportToFront: TcbMessageType
TotalUsage: TcbMessageType
Error: TcbMessageType
Ack: TcbMessageType
Progress: TcbMessageType
GetStatus: TcbMessageType
Status: TcbMessageType
GetAbilities: TcbMessageType
Abilities: TcbMessageType
ListProcesses: TcbMessageType
Processes: TcbMessageType
ListRuns: TcbMessageType
Runs: TcbMessageType
GetReport: TcbMessageType
ReadFile: TcbMessageType
FileChunk: TcbMessageType
RemoveRun: TcbMessageType
KeepRun: TcbMessageType
StartWatch: TcbMessageType
StopWatch: TcbMessageType
TakeSnapshot: TcbMessageType
WatchState: TcbMessageType
FollowRun: TcbMessageType
UnfollowRun: TcbMessageType
LiveProfile: TcbMessageType
CommandOutput: TcbMessageType
AnalyzeRun: TcbMessageType
AnalysisChunk: TcbMessageType
GetLoad: TcbMessageType
Load: TcbMessageType
ListEvents: TcbMessageType
Events: TcbMessageType
Ping: TcbMessageType
Pong: TcbMessageType
GetWatchTotals: TcbMessageType
WatchTotals: TcbMessageType

class Envelope(_message.Message):
    __slots__ = ("Type", "Body", "RequestId")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    REQUESTID_FIELD_NUMBER: _ClassVar[int]
    Type: int
    Body: bytes
    RequestId: int
    def __init__(self, Type: _Optional[int] = ..., Body: _Optional[bytes] = ..., RequestId: _Optional[int] = ...) -> None: ...

class RunPerfRecordS(_message.Message):
    __slots__ = ("RunMode", "RunType", "RunPid", "RunCMD", "RunFreq", "RunCallchainTime", "RunAdvancedSettings")
    RUNMODE_FIELD_NUMBER: _ClassVar[int]
    RUNTYPE_FIELD_NUMBER: _ClassVar[int]
    RUNPID_FIELD_NUMBER: _ClassVar[int]
    RUNCMD_FIELD_NUMBER: _ClassVar[int]
    RUNFREQ_FIELD_NUMBER: _ClassVar[int]
    RUNCALLCHAINTIME_FIELD_NUMBER: _ClassVar[int]
    RUNADVANCEDSETTINGS_FIELD_NUMBER: _ClassVar[int]
    RunMode: int
    RunType: int
    RunPid: int
    RunCMD: str
    RunFreq: str
    RunCallchainTime: int
    RunAdvancedSettings: str
    def __init__(self, RunMode: _Optional[int] = ..., RunType: _Optional[int] = ..., RunPid: _Optional[int] = ..., RunCMD: _Optional[str] = ..., RunFreq: _Optional[str] = ..., RunCallchainTime: _Optional[int] = ..., RunAdvancedSettings: _Optional[str] = ...) -> None: ...

class StartUsageTransferS(_message.Message):
    __slots__ = ("Frequency",)
    FREQUENCY_FIELD_NUMBER: _ClassVar[int]
    Frequency: int
    def __init__(self, Frequency: _Optional[int] = ...) -> None: ...

class ReportToFrontR(_message.Message):
    __slots__ = ("JsonType", "MaxPath", "FreqPath", "UsagePath", "Error", "ErrorCode", "Status", "RunId", "Folder", "Files", "Warnings", "Findings", "TopFunctions", "ExitStatus")
    JSONTYPE_FIELD_NUMBER: _ClassVar[int]
    MAXPATH_FIELD_NUMBER: _ClassVar[int]
    FREQPATH_FIELD_NUMBER: _ClassVar[int]
    USAGEPATH_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ERRORCODE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    RUNID_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    TOPFUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    EXITSTATUS_FIELD_NUMBER: _ClassVar[int]
    JsonType: int
    MaxPath: str
    FreqPath: str
    UsagePath: str
    Error: str
    ErrorCode: str
    Status: str
    RunId: str
    Folder: str
    Files: _containers.RepeatedCompositeFieldContainer[FileInfo]
    Warnings: _containers.RepeatedScalarFieldContainer[str]
    Findings: _containers.RepeatedCompositeFieldContainer[Finding]
    TopFunctions: _containers.RepeatedCompositeFieldContainer[FunctionShare]
    ExitStatus: int
    def __init__(self, JsonType: _Optional[int] = ..., MaxPath: _Optional[str] = ..., FreqPath: _Optional[str] = ..., UsagePath: _Optional[str] = ..., Error: _Optional[str] = ..., ErrorCode: _Optional[str] = ..., Status: _Optional[str] = ..., RunId: _Optional[str] = ..., Folder: _Optional[str] = ..., Files: _Optional[_Iterable[_Union[FileInfo, _Mapping]]] = ..., Warnings: _Optional[_Iterable[str]] = ..., Findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., TopFunctions: _Optional[_Iterable[_Union[FunctionShare, _Mapping]]] = ..., ExitStatus: _Optional[int] = ...) -> None: ...

class SystemUsageR(_message.Message):
    __slots__ = ("IsRunning", "JsonResult")
    ISRUNNING_FIELD_NUMBER: _ClassVar[int]
    JSONRESULT_FIELD_NUMBER: _ClassVar[int]
    IsRunning: int
    JsonResult: str
    def __init__(self, IsRunning: _Optional[int] = ..., JsonResult: _Optional[str] = ...) -> None: ...

class ErrorR(_message.Message):
    __slots__ = ("Code", "Text")
    CODE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    Code: str
    Text: str
    def __init__(self, Code: _Optional[str] = ..., Text: _Optional[str] = ...) -> None: ...

class AckR(_message.Message):
    __slots__ = ("RunId",)
    RUNID_FIELD_NUMBER: _ClassVar[int]
    RunId: str
    def __init__(self, RunId: _Optional[str] = ...) -> None: ...

class ProgressR(_message.Message):
    __slots__ = ("RunId", "Phase", "ElapsedSeconds", "DurationSeconds", "Target", "AskedBy", "Detail", "Warnings", "Findings", "Fraction")
    RUNID_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    ELAPSEDSECONDS_FIELD_NUMBER: _ClassVar[int]
    DURATIONSECONDS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ASKEDBY_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    RunId: str
    Phase: str
    ElapsedSeconds: float
    DurationSeconds: float
    Target: str
    AskedBy: str
    Detail: str
    Warnings: _containers.RepeatedScalarFieldContainer[str]
    Findings: _containers.RepeatedCompositeFieldContainer[Finding]
    Fraction: float
    def __init__(self, RunId: _Optional[str] = ..., Phase: _Optional[str] = ..., ElapsedSeconds: _Optional[float] = ..., DurationSeconds: _Optional[float] = ..., Target: _Optional[str] = ..., AskedBy: _Optional[str] = ..., Detail: _Optional[str] = ..., Warnings: _Optional[_Iterable[str]] = ..., Findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., Fraction: _Optional[float] = ...) -> None: ...

class FileInfo(_message.Message):
    __slots__ = ("Name", "Size", "Sha256")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    Name: str
    Size: int
    Sha256: str
    def __init__(self, Name: _Optional[str] = ..., Size: _Optional[int] = ..., Sha256: _Optional[str] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("Code", "Level", "Message", "Remedy", "Actions")
    CODE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REMEDY_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    Code: str
    Level: str
    Message: str
    Remedy: str
    Actions: _containers.RepeatedCompositeFieldContainer[Action]
    def __init__(self, Code: _Optional[str] = ..., Level: _Optional[str] = ..., Message: _Optional[str] = ..., Remedy: _Optional[str] = ..., Actions: _Optional[_Iterable[_Union[Action, _Mapping]]] = ...) -> None: ...

class Action(_message.Message):
    __slots__ = ("Text", "Flag", "Setting", "Value")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    SETTING_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    Text: str
    Flag: str
    Setting: str
    Value: str
    def __init__(self, Text: _Optional[str] = ..., Flag: _Optional[str] = ..., Setting: _Optional[str] = ..., Value: _Optional[str] = ...) -> None: ...

class FunctionShare(_message.Message):
    __slots__ = ("Name", "Library", "Share")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LIBRARY_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    Name: str
    Library: str
    Share: float
    def __init__(self, Name: _Optional[str] = ..., Library: _Optional[str] = ..., Share: _Optional[float] = ...) -> None: ...

class StatusR(_message.Message):
    __slots__ = ("Version", "Hostname", "Run", "Watch", "Subscribers", "DataDir", "Settings", "Background")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    HOSTNAME_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIBERS_FIELD_NUMBER: _ClassVar[int]
    DATADIR_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    BACKGROUND_FIELD_NUMBER: _ClassVar[int]
    Version: str
    Hostname: str
    Run: ProgressR
    Watch: WatchStateR
    Subscribers: int
    DataDir: str
    Settings: _containers.RepeatedScalarFieldContainer[str]
    Background: ProgressR
    def __init__(self, Version: _Optional[str] = ..., Hostname: _Optional[str] = ..., Run: _Optional[_Union[ProgressR, _Mapping]] = ..., Watch: _Optional[_Union[WatchStateR, _Mapping]] = ..., Subscribers: _Optional[int] = ..., DataDir: _Optional[str] = ..., Settings: _Optional[_Iterable[str]] = ..., Background: _Optional[_Union[ProgressR, _Mapping]] = ...) -> None: ...

class EventAbility(_message.Message):
    __slots__ = ("Name", "Counted", "Sampled", "Reason")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    Name: str
    Counted: bool
    Sampled: bool
    Reason: str
    def __init__(self, Name: _Optional[str] = ..., Counted: _Optional[bool] = ..., Sampled: _Optional[bool] = ..., Reason: _Optional[str] = ...) -> None: ...

class AbilitiesR(_message.Message):
    __slots__ = ("Checks", "Events")
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    Checks: _containers.RepeatedCompositeFieldContainer[Finding]
    Events: _containers.RepeatedCompositeFieldContainer[EventAbility]
    def __init__(self, Checks: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., Events: _Optional[_Iterable[_Union[EventAbility, _Mapping]]] = ...) -> None: ...

class ProcessInfo(_message.Message):
    __slots__ = ("Pid", "ParentPid", "Name", "User", "CommandLine", "CpuSeconds", "ResidentBytes")
    PID_FIELD_NUMBER: _ClassVar[int]
    PARENTPID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    COMMANDLINE_FIELD_NUMBER: _ClassVar[int]
    CPUSECONDS_FIELD_NUMBER: _ClassVar[int]
    RESIDENTBYTES_FIELD_NUMBER: _ClassVar[int]
    Pid: int
    ParentPid: int
    Name: str
    User: str
    CommandLine: str
    CpuSeconds: float
    ResidentBytes: int
    def __init__(self, Pid: _Optional[int] = ..., ParentPid: _Optional[int] = ..., Name: _Optional[str] = ..., User: _Optional[str] = ..., CommandLine: _Optional[str] = ..., CpuSeconds: _Optional[float] = ..., ResidentBytes: _Optional[int] = ...) -> None: ...

class ProcessesR(_message.Message):
    __slots__ = ("Processes", "Omitted")
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    Processes: _containers.RepeatedCompositeFieldContainer[ProcessInfo]
    Omitted: int
    def __init__(self, Processes: _Optional[_Iterable[_Union[ProcessInfo, _Mapping]]] = ..., Omitted: _Optional[int] = ...) -> None: ...

class RunSummary(_message.Message):
    __slots__ = ("RunId", "Status", "Target", "StartedAt", "Size", "Keep", "AskedBy")
    RUNID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    STARTEDAT_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    ASKEDBY_FIELD_NUMBER: _ClassVar[int]
    RunId: str
    Status: str
    Target: str
    StartedAt: float
    Size: int
    Keep: bool
    AskedBy: str
    def __init__(self, RunId: _Optional[str] = ..., Status: _Optional[str] = ..., Target: _Optional[str] = ..., StartedAt: _Optional[float] = ..., Size: _Optional[int] = ..., Keep: _Optional[bool] = ..., AskedBy: _Optional[str] = ...) -> None: ...

class RunsR(_message.Message):
    __slots__ = ("Runs", "Omitted")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    Runs: _containers.RepeatedCompositeFieldContainer[RunSummary]
    Omitted: int
    def __init__(self, Runs: _Optional[_Iterable[_Union[RunSummary, _Mapping]]] = ..., Omitted: _Optional[int] = ...) -> None: ...

class RunS(_message.Message):
    __slots__ = ("Run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    Run: str
    def __init__(self, Run: _Optional[str] = ...) -> None: ...

class KeepRunS(_message.Message):
    __slots__ = ("Run", "Keep")
    RUN_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    Run: str
    Keep: bool
    def __init__(self, Run: _Optional[str] = ..., Keep: _Optional[bool] = ...) -> None: ...

class ReadFileS(_message.Message):
    __slots__ = ("Run", "Name", "Offset", "Length")
    RUN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    Run: str
    Name: str
    Offset: int
    Length: int
    def __init__(self, Run: _Optional[str] = ..., Name: _Optional[str] = ..., Offset: _Optional[int] = ..., Length: _Optional[int] = ...) -> None: ...

class FileChunkR(_message.Message):
    __slots__ = ("Offset", "Data", "Size")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    Offset: int
    Data: bytes
    Size: int
    def __init__(self, Offset: _Optional[int] = ..., Data: _Optional[bytes] = ..., Size: _Optional[int] = ...) -> None: ...

class StartWatchS(_message.Message):
    __slots__ = ("Rules", "BeforeSeconds", "AfterSeconds", "CooldownSeconds", "Count", "Frequency", "RunCMD", "RunAdvancedSettings", "BufferMiB")
    RULES_FIELD_NUMBER: _ClassVar[int]
    BEFORESECONDS_FIELD_NUMBER: _ClassVar[int]
    AFTERSECONDS_FIELD_NUMBER: _ClassVar[int]
    COOLDOWNSECONDS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_FIELD_NUMBER: _ClassVar[int]
    RUNCMD_FIELD_NUMBER: _ClassVar[int]
    RUNADVANCEDSETTINGS_FIELD_NUMBER: _ClassVar[int]
    BUFFERMIB_FIELD_NUMBER: _ClassVar[int]
    Rules: _containers.RepeatedScalarFieldContainer[str]
    BeforeSeconds: float
    AfterSeconds: float
    CooldownSeconds: float
    Count: int
    Frequency: int
    RunCMD: str
    RunAdvancedSettings: str
    BufferMiB: int
    def __init__(self, Rules: _Optional[_Iterable[str]] = ..., BeforeSeconds: _Optional[float] = ..., AfterSeconds: _Optional[float] = ..., CooldownSeconds: _Optional[float] = ..., Count: _Optional[int] = ..., Frequency: _Optional[int] = ..., RunCMD: _Optional[str] = ..., RunAdvancedSettings: _Optional[str] = ..., BufferMiB: _Optional[int] = ...) -> None: ...

class WatchStateR(_message.Message):
    __slots__ = ("State", "Rules", "Target", "Taken", "Count", "RunIds", "Reason", "Failed", "WatchId", "Warnings", "Findings")
    STATE_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TAKEN_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    RUNIDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    WATCHID_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    State: str
    Rules: _containers.RepeatedScalarFieldContainer[str]
    Target: str
    Taken: int
    Count: int
    RunIds: _containers.RepeatedScalarFieldContainer[str]
    Reason: str
    Failed: bool
    WatchId: str
    Warnings: _containers.RepeatedScalarFieldContainer[str]
    Findings: _containers.RepeatedCompositeFieldContainer[Finding]
    def __init__(self, State: _Optional[str] = ..., Rules: _Optional[_Iterable[str]] = ..., Target: _Optional[str] = ..., Taken: _Optional[int] = ..., Count: _Optional[int] = ..., RunIds: _Optional[_Iterable[str]] = ..., Reason: _Optional[str] = ..., Failed: _Optional[bool] = ..., WatchId: _Optional[str] = ..., Warnings: _Optional[_Iterable[str]] = ..., Findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ...) -> None: ...

class FollowRunS(_message.Message):
    __slots__ = ("Run", "Profile", "Output", "OutputOffset")
    RUN_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUTOFFSET_FIELD_NUMBER: _ClassVar[int]
    Run: str
    Profile: bool
    Output: bool
    OutputOffset: int
    def __init__(self, Run: _Optional[str] = ..., Profile: _Optional[bool] = ..., Output: _Optional[bool] = ..., OutputOffset: _Optional[int] = ...) -> None: ...

class LiveFunction(_message.Message):
    __slots__ = ("Name", "Library", "IsKernel", "SelfSamples", "TotalSamples")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LIBRARY_FIELD_NUMBER: _ClassVar[int]
    ISKERNEL_FIELD_NUMBER: _ClassVar[int]
    SELFSAMPLES_FIELD_NUMBER: _ClassVar[int]
    TOTALSAMPLES_FIELD_NUMBER: _ClassVar[int]
    Name: str
    Library: str
    IsKernel: bool
    SelfSamples: int
    TotalSamples: int
    def __init__(self, Name: _Optional[str] = ..., Library: _Optional[str] = ..., IsKernel: _Optional[bool] = ..., SelfSamples: _Optional[int] = ..., TotalSamples: _Optional[int] = ...) -> None: ...

class LiveProfileR(_message.Message):
    __slots__ = ("RunId", "Phase", "Samples", "Functions", "NodeParent", "NodeFunction", "NodeSamples", "Note", "IdleSamples", "OmittedFunctions", "OmittedNodes", "IsFinal")
    RUNID_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    NODEPARENT_FIELD_NUMBER: _ClassVar[int]
    NODEFUNCTION_FIELD_NUMBER: _ClassVar[int]
    NODESAMPLES_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    IDLESAMPLES_FIELD_NUMBER: _ClassVar[int]
    OMITTEDFUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    OMITTEDNODES_FIELD_NUMBER: _ClassVar[int]
    ISFINAL_FIELD_NUMBER: _ClassVar[int]
    RunId: str
    Phase: str
    Samples: int
    Functions: _containers.RepeatedCompositeFieldContainer[LiveFunction]
    NodeParent: _containers.RepeatedScalarFieldContainer[int]
    NodeFunction: _containers.RepeatedScalarFieldContainer[int]
    NodeSamples: _containers.RepeatedScalarFieldContainer[int]
    Note: str
    IdleSamples: int
    OmittedFunctions: int
    OmittedNodes: int
    IsFinal: bool
    def __init__(self, RunId: _Optional[str] = ..., Phase: _Optional[str] = ..., Samples: _Optional[int] = ..., Functions: _Optional[_Iterable[_Union[LiveFunction, _Mapping]]] = ..., NodeParent: _Optional[_Iterable[int]] = ..., NodeFunction: _Optional[_Iterable[int]] = ..., NodeSamples: _Optional[_Iterable[int]] = ..., Note: _Optional[str] = ..., IdleSamples: _Optional[int] = ..., OmittedFunctions: _Optional[int] = ..., OmittedNodes: _Optional[int] = ..., IsFinal: _Optional[bool] = ...) -> None: ...

class CommandOutputR(_message.Message):
    __slots__ = ("RunId", "Offset", "Data", "IsAtLimit")
    RUNID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ISATLIMIT_FIELD_NUMBER: _ClassVar[int]
    RunId: str
    Offset: int
    Data: bytes
    IsAtLimit: bool
    def __init__(self, RunId: _Optional[str] = ..., Offset: _Optional[int] = ..., Data: _Optional[bytes] = ..., IsAtLimit: _Optional[bool] = ...) -> None: ...

class AnalyzeRunS(_message.Message):
    __slots__ = ("Run", "Format", "Options")
    RUN_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    Run: str
    Format: str
    Options: str
    def __init__(self, Run: _Optional[str] = ..., Format: _Optional[str] = ..., Options: _Optional[str] = ...) -> None: ...

class GetLoadS(_message.Message):
    __slots__ = ("Limit",)
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    Limit: int
    def __init__(self, Limit: _Optional[int] = ...) -> None: ...

class ThreadLoad(_message.Message):
    __slots__ = ("Tid", "Name", "CpuShare")
    TID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CPUSHARE_FIELD_NUMBER: _ClassVar[int]
    Tid: int
    Name: str
    CpuShare: float
    def __init__(self, Tid: _Optional[int] = ..., Name: _Optional[str] = ..., CpuShare: _Optional[float] = ...) -> None: ...

class ProcessLoad(_message.Message):
    __slots__ = ("Process", "CpuShare", "Threads", "ThreadCount")
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    CPUSHARE_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    THREADCOUNT_FIELD_NUMBER: _ClassVar[int]
    Process: ProcessInfo
    CpuShare: float
    Threads: _containers.RepeatedCompositeFieldContainer[ThreadLoad]
    ThreadCount: int
    def __init__(self, Process: _Optional[_Union[ProcessInfo, _Mapping]] = ..., CpuShare: _Optional[float] = ..., Threads: _Optional[_Iterable[_Union[ThreadLoad, _Mapping]]] = ..., ThreadCount: _Optional[int] = ...) -> None: ...

class LoadR(_message.Message):
    __slots__ = ("Processes", "IntervalSeconds", "Omitted")
    PROCESSES_FIELD_NUMBER: _ClassVar[int]
    INTERVALSECONDS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    Processes: _containers.RepeatedCompositeFieldContainer[ProcessLoad]
    IntervalSeconds: float
    Omitted: int
    def __init__(self, Processes: _Optional[_Iterable[_Union[ProcessLoad, _Mapping]]] = ..., IntervalSeconds: _Optional[float] = ..., Omitted: _Optional[int] = ...) -> None: ...

class EventInfo(_message.Message):
    __slots__ = ("Name", "Group", "Description")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    Name: str
    Group: str
    Description: str
    def __init__(self, Name: _Optional[str] = ..., Group: _Optional[str] = ..., Description: _Optional[str] = ...) -> None: ...

class EventsR(_message.Message):
    __slots__ = ("Events", "Omitted")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    Events: _containers.RepeatedCompositeFieldContainer[EventInfo]
    Omitted: int
    def __init__(self, Events: _Optional[_Iterable[_Union[EventInfo, _Mapping]]] = ..., Omitted: _Optional[int] = ...) -> None: ...

class PongR(_message.Message):
    __slots__ = ("InstanceId",)
    INSTANCEID_FIELD_NUMBER: _ClassVar[int]
    InstanceId: str
    def __init__(self, InstanceId: _Optional[str] = ...) -> None: ...

class RuleTotals(_message.Message):
    __slots__ = ("Rule", "Snapshots", "LateSpans")
    RULE_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOTS_FIELD_NUMBER: _ClassVar[int]
    LATESPANS_FIELD_NUMBER: _ClassVar[int]
    Rule: str
    Snapshots: int
    LateSpans: int
    def __init__(self, Rule: _Optional[str] = ..., Snapshots: _Optional[int] = ..., LateSpans: _Optional[int] = ...) -> None: ...

class SpanHistogram(_message.Message):
    __slots__ = ("Name", "Counts", "SumSeconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SUMSECONDS_FIELD_NUMBER: _ClassVar[int]
    Name: str
    Counts: _containers.RepeatedScalarFieldContainer[int]
    SumSeconds: float
    def __init__(self, Name: _Optional[str] = ..., Counts: _Optional[_Iterable[int]] = ..., SumSeconds: _Optional[float] = ...) -> None: ...

class WatchTotalsR(_message.Message):
    __slots__ = ("Rules", "BoundsSeconds", "Spans", "OtherSpans")
    RULES_FIELD_NUMBER: _ClassVar[int]
    BOUNDSSECONDS_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    OTHERSPANS_FIELD_NUMBER: _ClassVar[int]
    Rules: _containers.RepeatedCompositeFieldContainer[RuleTotals]
    BoundsSeconds: _containers.RepeatedScalarFieldContainer[float]
    Spans: _containers.RepeatedCompositeFieldContainer[SpanHistogram]
    OtherSpans: int
    def __init__(self, Rules: _Optional[_Iterable[_Union[RuleTotals, _Mapping]]] = ..., BoundsSeconds: _Optional[_Iterable[float]] = ..., Spans: _Optional[_Iterable[_Union[SpanHistogram, _Mapping]]] = ..., OtherSpans: _Optional[int] = ...) -> None: ...

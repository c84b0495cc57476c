/* A stand-in for libnvidia-ml, for the tests. Its five cards, by index:
 * 0 and 1 are linked, and 1 runs a process; 2 has two MIG instances; 3 is lost; 4 has bad memory. */
#include <stdio.h>
#include <string.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, GPU_IS_LOST = 15 };

typedef struct { unsigned minor, bus, instance; const char *name; } device;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; } pci;
typedef struct { unsigned pid; unsigned long long memory; unsigned gi, ci; } process;

static device cards[] = {
    {1, 0x07, 0, "NVIDIA A100-SXM4-40GB"}, {0, 0x0f, 0, "NVIDIA A100-SXM4-40GB"},
    {2, 0x87, 0, "NVIDIA A100-SXM4-40GB"}, {3, 0x90, 0, ""}, {4, 0xb7, 0, "Tesla V100-PCIE-32GB"},
};
static device instances[] = {
    {2, 0x87, 1, "NVIDIA A100-SXM4-40GB MIG 3g.20gb"}, {2, 0x87, 9, "NVIDIA A100-SXM4-40GB MIG 1g.5gb"},
};

int nvmlInit_v2(void) { return OK; }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 5; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned at, device **d) { *d = cards + at; return at == 3 ? GPU_IS_LOST : OK; }
int nvmlDeviceGetMinorNumber(device *d, unsigned *minor) { *minor = d->minor; return OK; }
int nvmlDeviceGetName(device *d, char *name, unsigned size) { snprintf(name, size, "%s", d->name); return OK; }
int nvmlDeviceGetPciInfo_v3(device *d, pci *info) { memset(info, 0, sizeof *info); info->bus = d->bus; return OK; }
int nvmlDeviceGetMigMode(device *d, unsigned *now, unsigned *next) { *now = *next = d == cards + 2; return OK; }
int nvmlDeviceGetMaxMigDeviceCount(device *d, unsigned *count) { *count = 7; return OK; }
int nvmlDeviceGetGpuInstanceId(device *d, unsigned *id) { *id = d->instance; return OK; }
int nvmlDeviceGetComputeInstanceId(device *d, unsigned *id) { *id = 0; return OK; }
int nvmlDeviceGetNvLinkState(device *d, unsigned link, unsigned *on) { *on = d < cards + 2 && link < 4; return OK; }

static unsigned modes[] = {0, 2, 0, 0, 0};
int nvmlDeviceGetComputeMode(device *d, unsigned *mode) { *mode = modes[d - cards]; return OK; }
int nvmlDeviceSetComputeMode(device *d, unsigned mode) { modes[d - cards] = mode; return OK; }

int nvmlDeviceGetUUID(device *d, char *uuid, unsigned size) {
    snprintf(uuid, size, d->instance ? "MIG-%x-%u" : "GPU-%x", d->bus, d->instance);
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(device *d, unsigned at, device **instance) {
    if (at >= 2) return NOT_FOUND;
    *instance = instances + at;
    return OK;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(device *d, unsigned link, pci *info) {
    return nvmlDeviceGetPciInfo_v3(cards + (d == cards), info);
}

int nvmlDeviceGetTotalEccErrors(device *d, int type, int counter, unsigned long long *count) {
    *count = d == cards + 4 ? 2 : 0;
    return OK;
}

int nvmlDeviceGetUtilizationRates(device *d, unsigned *rates) {
    rates[0] = rates[1] = d == cards + 1 ? 87 : 0;
    return d->instance ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(device *d, unsigned *count, process *list) {
    unsigned room = *count;
    *count = d == cards + 1;
    if (room < *count) return INSUFFICIENT_SIZE;
    if (*count) *list = (process){4242, 91 << 20, -1, -1};
    return OK;
}

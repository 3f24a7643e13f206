// Stands in for libnvidia-ml, libcuda and libvulkan on a machine with two T4s and an Intel iGPU.
// Each library numbers the cards differently. FAKE_NVML, FAKE_CUDA and FAKE_VULKAN pick a fault.

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GIB (1ULL << 30)

typedef struct {
    const char *name;
    uint32_t vendor, bus;
    uint8_t uuid_byte;
    uint64_t total, free;
} Card;

static const Card cards[] = {
    {"Tesla T4", 0x10de, 0x3b, 0xaa, 15 * GIB, 4 * GIB},
    {"Tesla T4", 0x10de, 0xaf, 0xbb, 15 * GIB, 14 * GIB},
    {"Intel(R) Graphics (RPL-P)", 0x8086, 0x00, 0xcc, 24 * GIB, 20 * GIB},
};

static int is(const char *variable, const char *fault) {
    return getenv(variable) && !strcmp(getenv(variable), fault);
}

// Misbehaves as asked. A number is returned as the error code.
static int start(const char *variable) {
    puts("a banner on stdout");
    fflush(stdout);
    if (is(variable, "flood"))
        for (int line = 0; line < 200000; line++) fputs("noise noise noise\n", stderr);
    if (is(variable, "segfault")) signal(SIGSEGV, SIG_DFL), raise(SIGSEGV);
    if (is(variable, "abort")) fputs("driver assertion failed\n", stderr), abort();
    if (is(variable, "exit")) exit(0);
    if (is(variable, "hang") || (is(variable, "fork") && fork() == 0)) sleep(300), _exit(0);
    return getenv(variable) ? atoi(getenv(variable)) : 0;
}

// NVML

typedef struct { char legacy[16]; unsigned ids[5]; char bus_id[32]; } NvmlPci;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } NvmlMemory;

int nvmlInit_v2(void) { return start("FAKE_NVML"); }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.178.04"), 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const Card **card) {
    return index == 0 && is("FAKE_NVML", "lost") ? 15 : (*card = &cards[index], 0);
}
int nvmlDeviceGetName(const Card *card, char *text, unsigned size) { return snprintf(text, size, "%s", card->name), 0; }
int nvmlDeviceGetUUID(const Card *card, char *text, unsigned size) {
    snprintf(text, size, "GPU-%02x000000-0000-0000-0000-000000000000", card->uuid_byte);
    return 0;
}
int nvmlDeviceGetPciInfo_v3(const Card *card, NvmlPci *pci) { return sprintf(pci->bus_id, "00000000:%02X:00.0", card->bus), 0; }
int nvmlDeviceGetMemoryInfo_v2(const Card *card, NvmlMemory *memory) {
    return memory->total = card->total, memory->free = card->free, 0;
}
int nvmlDeviceGetCudaComputeCapability(const Card *card, int *major, int *minor) { return *major = 7, *minor = 5, 0; }

// CUDA, in the opposite order

int cuInit(unsigned flags) { return start("FAKE_CUDA"); }
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device, int index) { return *device = 1 - index, 0; }
int cuDeviceGetName(char *text, int size, int device) { return snprintf(text, size, "%s", cards[device].name), 0; }
int cuDeviceGetPCIBusId(char *text, int size, int device) { return snprintf(text, size, "0000:%02X:00.0", cards[device].bus), 0; }
int cuDeviceGetUuid_v2(uint8_t *uuid, int device) { return memset(uuid, 0, 16), *uuid = cards[device].uuid_byte, 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = cards[device].total - GIB / 2, 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { return *value = which == 75 ? 7 : which == 76 ? 5 : 0, 0; }

// Vulkan, with the iGPU first and no PCI address for the T4s

typedef struct Link { uint32_t type; struct Link *next; } Link;
typedef struct { Link link; uint32_t api, driver, vendor, device, kind; char name[256]; } Properties;
typedef struct { Link link; uint8_t uuid[16]; } Ids;
typedef struct { Link link; uint32_t domain, bus, device, function; } Pci;
typedef struct { Link link; uint32_t types[65], heap_count; struct { uint64_t size; uint32_t local; } heaps[16]; } Memory;
typedef struct { Link link; uint64_t budget[16], usage[16]; } Budget;
typedef struct { char name[256]; uint32_t version; } Extension;

static int integrated(const Card *card) { return card->vendor == 0x8086; }

static int vkCreateInstance(void *settings, void *allocator, const void **instance) {
    return *instance = cards, start("FAKE_VULKAN");
}
static void vkDestroyInstance(void *instance, void *allocator) {}
static int vkEnumeratePhysicalDevices(void *instance, uint32_t *count, const Card **devices) {
    for (int index = 0; devices && index < 3; index++) devices[index] = &cards[(index + 2) % 3];
    return *count = 3, 0;
}
static int vkEnumerateDeviceExtensionProperties(const Card *card, char *layer, uint32_t *count, Extension *list) {
    const Extension all[] = {{"VK_EXT_memory_budget", 1}, {"VK_EXT_pci_bus_info", 2}};
    *count = integrated(card) ? 2 : 1;
    if (list) memcpy(list, all, *count * sizeof *all);
    return 0;
}
static void vkGetPhysicalDeviceProperties2(const Card *card, Properties *out) {
    out->vendor = card->vendor, out->kind = integrated(card) ? 1 : 2;
    strcpy(out->name, card->name);
    for (Link *link = out->link.next; link; link = link->next) {
        if (link->type == 1000071004) ((Ids *)link)->uuid[0] = card->uuid_byte;
        if (link->type == 1000212000) ((Pci *)link)->bus = card->bus, ((Pci *)link)->device = 2;
    }
}
static void vkGetPhysicalDeviceMemoryProperties2(const Card *card, Memory *out) {
    Budget *budget = (Budget *)out->link.next;
    out->heap_count = 2;
    out->heaps[0].size = card->total, out->heaps[0].local = 1, budget->budget[0] = card->free;
    out->heaps[1].size = 8 * GIB, out->heaps[1].local = 0, budget->budget[1] = 8 * GIB, budget->usage[1] = GIB;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
#define OFFER(function) if (!strcmp(name, #function)) return function
    OFFER(vkCreateInstance);
    OFFER(vkDestroyInstance);
    OFFER(vkEnumeratePhysicalDevices);
    OFFER(vkEnumerateDeviceExtensionProperties);
    OFFER(vkGetPhysicalDeviceProperties2);
    OFFER(vkGetPhysicalDeviceMemoryProperties2);
    return NULL;
}

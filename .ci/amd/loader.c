// Stands before the Vulkan loader, so that wgpu can open RADV's null device. Shaders pass through untouched.
// That device reports no memory, offers timeline semaphores that it cannot make, and cannot record commands.
#include <dlfcn.h>
#include <string.h>
#include <vulkan/vulkan.h>

static PFN_vkGetDeviceProcAddr real_device_function;
static PFN_vkGetBufferMemoryRequirements real_requirements;
static PFN_vkGetPhysicalDeviceFeatures2 real_features;

static void memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *properties) {
    *properties = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 1,
        .memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
            VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
        .memoryHeapCount = 1,
        .memoryHeaps[0] = {.size = 1 << 30, .flags = VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
    };
}

static void requirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
    real_requirements(device, buffer, needs);
    needs->memoryTypeBits = 1;
}

static void features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *offered) {
    real_features(device, offered);
    for (VkBaseOutStructure *each = offered->pNext; each; each = each->pNext) {
        if (each->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES) {
            ((VkPhysicalDeviceTimelineSemaphoreFeatures *)each)->timelineSemaphore = VK_FALSE;
        }
    }
}

static VkResult ignore(void) {
    return VK_SUCCESS;
}

static PFN_vkVoidFunction device_function(VkDevice device, const char *name) {
    PFN_vkVoidFunction real = real_device_function(device, name);
    if (strcmp(name, "vkGetBufferMemoryRequirements") == 0) {
        real_requirements = (PFN_vkGetBufferMemoryRequirements)real;
        return (PFN_vkVoidFunction)requirements;
    }
    if (strstr(name, "vkCmd") || strcmp(name, "vkBeginCommandBuffer") == 0) {
        return (PFN_vkVoidFunction)ignore;
    }
    return real;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    PFN_vkGetInstanceProcAddr find = dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    PFN_vkVoidFunction real = find(instance, name);
    if (strcmp(name, "vkGetDeviceProcAddr") == 0) {
        real_device_function = (PFN_vkGetDeviceProcAddr)real;
        return (PFN_vkVoidFunction)device_function;
    }
    if (strcmp(name, "vkGetPhysicalDeviceFeatures2KHR") == 0) {
        real_features = (PFN_vkGetPhysicalDeviceFeatures2)real;
        return (PFN_vkVoidFunction)features;
    }
    if (strcmp(name, "vkGetPhysicalDeviceMemoryProperties") == 0) {
        return (PFN_vkVoidFunction)memory;
    }
    return real;
}

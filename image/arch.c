#include "image/arch.h"

#include "util/text.h"

#define Q35_SPLIT_FROM 0xb0000000
#define Q35_LOW_RAM (2 * (uint64_t)GIB)
#define Q35_HIGH_RAM_START (4 * (uint64_t)GIB)
#define VIRT_RAM_START GIB

/* A large machine leaves a gap for devices below 4 GiB. */
static uint64_t q35_ram_offset(uint64_t address, uint64_t ram_bytes)
{
	bool is_high = ram_bytes >= Q35_SPLIT_FROM && address >= Q35_HIGH_RAM_START;

	return is_high ? address - Q35_HIGH_RAM_START + Q35_LOW_RAM : address;
}

static uint64_t q35_ram_address(uint64_t offset, uint64_t ram_bytes)
{
	bool is_high = ram_bytes >= Q35_SPLIT_FROM && offset >= Q35_LOW_RAM;

	return is_high ? offset - Q35_LOW_RAM + Q35_HIGH_RAM_START : offset;
}

static uint64_t virt_ram_offset(uint64_t address, uint64_t ram_bytes)
{
	return address < VIRT_RAM_START ? ram_bytes : address - VIRT_RAM_START;
}

static uint64_t virt_ram_address(uint64_t offset, uint64_t ram_bytes)
{
	(void)ram_bytes;
	return offset + VIRT_RAM_START;
}

/* Built into every known QEMU. It shows the pointer in screenshots, and Linux needs no ROM. */
static const struct display bochs = { "bochs-display", "vgamem=16M,romfile=", "bochs" };

/* Often a module, which Quicksand's wheels for Linux lack. */
static const struct display virtio_gpu = { "virtio-gpu-pci", "max_hostmem=128M", "virtio_gpu" };

static const struct arch x86_64 = {
	.name = "x86_64",
	.image_name = "amd64",
	.save_name = "x86_64",
	.qemu_package = "qemu-system-x86",
	.cross_packages = "gcc-x86-64-linux-gnu libc6-dev-amd64-cross",
	.loaders = (const char *const[]){ "ld-linux-x86-64.so.2", "ld-musl-x86_64.so.1", NULL },
	.machine = "pc-q35",
	.ram_offset = q35_ram_offset,
	.ram_address = q35_ram_address,

	/* Each device left out shortens QEMU's start. */
	.machine_options = "smm=off,sata=off,smbus=off,usb=off,vmport=off,hpet=off",

	/*
	 * TCG runs `rep movsb` a byte at a time, walks every level of a page table, translates code
	 * twice under SMAP, and empties its TLB when a protection key changes.
	 */
	.emulated_cpu = "max,-erms,-fsrm,-la57,-smap,-pku,-svm",

	/* Nested virtualisation and the performance counters each open much more of KVM to a guest.
	 */
	.hardware_cpu = "host,-vmx,-svm,-pmu,-perfctr-core",
	.kernel_line = "console=ttyS0 reboot=t no_timer_check",
	.emulated_kernel_line = "tsc=reliable",

	/*
	 * QEMU saves and sets the cycle counter and kvm-clock at different moments. Linux would
	 * take the gap after a restore for a fault of the counter.
	 */
	.hardware_kernel_line = "tsc=nowatchdog",

	/* Before this, a kernel that patches its own code can panic. */
	.first_safe_multi_tcg = 801,
	.displays = { &bochs, &virtio_gpu },
	.has_apic = true,
};

static const struct arch aarch64 = {
	.name = "aarch64",
	.image_name = "arm64",
	.save_name = "arm64",
	.qemu_package = "qemu-system-arm",
	.cross_packages = "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
	.loaders = (const char *const[]){ "ld-linux-aarch64.so.1", "ld-musl-aarch64.so.1", NULL },
	.machine = "virt",
	.ram_offset = virt_ram_offset,
	.ram_address = virt_ram_address,
	.machine_options = "gic-version=max",

	/* Newer models bring pointer authentication and SVE, which are slow to emulate. */
	.emulated_cpu = "cortex-a72",

	/* Newer QEMUs refuse pmu=off on a host that has no counters. Nesting is off by default. */
	.hardware_cpu = "host",
	.kernel_line = "console=ttyAMA0",
	.emulated_kernel_line = "",
	.hardware_kernel_line = "",

	/* Under hardware virtualisation, a frame buffer on the card is not coherent on this CPU. */
	.displays = { &virtio_gpu, &bochs },
};

static const struct arch *const all[] = { &x86_64, &aarch64 };

const struct arch *arch_host(void)
{
#if defined(__aarch64__)
	return &aarch64;
#else
	return &x86_64;
#endif
}

const struct arch *arch_other(const struct arch *arch)
{
	return arch == &x86_64 ? &aarch64 : &x86_64;
}

const struct arch *arch_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (streq(name, all[i]->name) || streq(name, all[i]->image_name))
			return all[i];
	return NULL;
}

const struct arch *arch_of_loader(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		for (const char *const *loader = all[i]->loaders; *loader; loader++)
			if (streq(name, *loader))
				return all[i];
	return NULL;
}

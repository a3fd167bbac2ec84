#include "vm/qemu/args.h"

#include "mux/protocol.h"
#include "vm/desktop/display.h"

/* PCI slots are fixed, because a snapshot names each device by its slot. */
enum {
	SLOT_PORTS = 1,
	SLOT_FIRST_DISK = 2,
	SLOT_NIC = 8,
	SLOT_DESKTOP = 9 /* and the next two */
};

static const char *accel_option(enum accel accel)
{
	if (accel == ACCEL_TCG_SINGLE)
		return "tcg,thread=single";
	return accel == ACCEL_TCG_MULTI ? "tcg,thread=multi" : accel_name(accel);
}

static void add_port(struct strlist *args, const char *chardev, int number)
{
	strlist_add(args, "-device");
	strlist_printf(args, "virtserialport,chardev=%s,nr=%d", chardev, number);
}

/* Without ipv6=off the guest would try IPv6 first, also on a host that has no such route. */
static void add_nic(struct strlist *args, bool online)
{
	strlist_add(args, "-netdev");
	strlist_printf(args, "user,id=net,ipv6=off%s", online ? "" : ",restrict=on");
	strlist_add(args, "-device");
	strlist_printf(args, "virtio-net-pci,addr=%d,netdev=net,romfile=", SLOT_NIC);
}

void qemu_args_add_hardware(struct strlist *args, const struct hardware *hardware)
{
	const struct arch *arch = hardware->arch;

	/* A saved device state has neither a description nor a configuration section. */
	strlist_add_all(args, STRINGS("-global", "migration.send-configuration=off", "-machine"));
	strlist_printf(args, "%s-%d.%d,%s,memory-backend=ram,suppress-vmdesc=on", arch->machine,
		       hardware->machine_version / 100, hardware->machine_version % 100,
		       arch->machine_options);

	/* The device only speeds up old Windows, and Quicksand's wheel lacks the ROM that it loads.
	 */
	if (arch->has_apic && !hardware->vapic)
		strlist_add_all(args, STRINGS("-global", hardware->accel == ACCEL_KVM
								 ? "kvm-apic.vapic=false"
								 : "apic.vapic=false"));
	strlist_add_all(args, STRINGS("-accel", accel_option(hardware->accel), "-cpu"));
	strlist_add(args, hardware_cpu_model(hardware));
	strlist_add(args, "-smp");
	strlist_printf(args, "%u", hardware->cpus);
	strlist_add(args, "-m");
	strlist_printf(args, "%uM", hardware->memory_mib);

	/* With panic=-1 on the kernel line, a panic then ends QEMU at once. */
	strlist_add_all(args, STRINGS("-no-reboot", "-serial", "chardev:console", "-device"));
	strlist_printf(args, "virtio-serial-pci,addr=%d,max_ports=%d", SLOT_PORTS, PORT_FILES + 1);
	add_port(args, "mux", PORT_MUX);
	add_port(args, "files", PORT_FILES);
	if (hardware->nic)
		add_nic(args, hardware_is_online(hardware));
	if (hardware->display)
		display_add_args(args, hardware->display, SLOT_DESKTOP);
}

void qemu_args_add_disk(struct strlist *args, unsigned index, const char *node)
{
	/* By default QEMU would pause the VM, and every command with it, when the host's disk
	 * fills. */
	strlist_add(args, "-device");
	strlist_printf(args, "virtio-blk-pci,addr=%u,drive=%s,num-queues=1,werror=report",
		       SLOT_FIRST_DISK + index, node);
}

char *qemu_args_kernel_line(const struct hardware *hardware)
{
	const struct arch *arch = hardware->arch;

	/* A kernel that cleared its free pages would count on their content, which is not kept. */
	const char *always = "quiet panic=-1 cryptomgr.notests init_on_free=0 page_poison=off";

	/* An emulator does not speculate, and random addresses defeat its translation cache. */
	const char *emulated = "mitigations=off nokaslr norandmaps init_on_alloc=0 nowatchdog "
			       "noautogroup kfence.sample_interval=0 randomize_kstack_offset=off";

	if (!accel_is_emulated(hardware->accel))
		return xasprintf("%s %s %s", arch->kernel_line, always, arch->hardware_kernel_line);
	return xasprintf("%s %s %s %s", arch->kernel_line, always, emulated,
			 arch->emulated_kernel_line);
}

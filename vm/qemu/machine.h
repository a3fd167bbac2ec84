/* A running VM: its QEMU process and the link to its agent. */
#ifndef ESQ_VM_QEMU_MACHINE_H
#define ESQ_VM_QEMU_MACHINE_H

#include "image/image.h"
#include "image/memory.h"
#include "vm/guest/link.h"
#include "vm/qemu/dirty_pages.h"
#include "vm/qemu/hardware.h"
#include "vm/qemu/qemu.h"

#define FIRST_QEMU_WITH_READ_ONLY_RAM 802

/* No snapshot knows of them, so a restored guest must scan its PCI bus to find them. */
struct extra_disks {
	int scratch; /* /dev/vdb, a qcow2 file */
	int window; /* /dev/vdc, a plain file that the guest can only read */
};

/* The machine keeps copies of the descriptors that it needs. */
struct machine_spec {
	const struct qemu_install *qemu;
	const struct hardware *hardware;
	const struct fdlist *disk; /* qcow2 layers, lowest first; the last is written */
	const struct extra_disks *extra_disks; /* or NULL */
	bool leave_disk; /* the guest is not to read it yet, and runs no commands until it has */
	bool own_init; /* a guest that has not read it yet is to leave PID 1 free:
			  vm/guest/own_init.h */
	bool no_file_server; /* nobody will serve files_port */
	bool durable; /* the guest's syncs reach the host's disk */
	bool proxy; /* the guest will have it; with no NIC, all its connections go there */
	const char *host_name; /* NULL for the default */
	bool keeps_host_name; /* that of its snapshot */
	const struct link_events *events;
	int64_t deadline; /* for the guest's first answer */
};

/* What QEMU calls a layer of the disk. */
struct disk_node {
	char name[32];
	int64_t fd_set; /* -1 if QEMU had the file from its start */
};

struct machine {
	struct qemu *qemu;
	struct link *link; /* NULL while it is held, */
	int held_port; /* and then this is where the next starts; else -1 */
	char *trusted_ca; /* a certificate that the guest is known to trust, or NULL */
	struct guest_facts facts;
	int files_port; /* the host's end of PORT_FILES */
	int state_file, state_file_in_qemu; /* where QEMU writes its device state */
	int memory; /* the file that QEMU has mapped */
	size_t memory_pages;
	struct dirty_pages *dirty; /* NULL until it is needed, and once cannot_watch is set */
	bool cannot_watch;
	bool durable;
	bool has_display;
	struct disk_node *nodes; /* lowest first */
	size_t node_count, nodes_named;
};

/* In a snapshot's directory, beside the memory: all else that QEMU knows of the machine. */
#define SNAPSHOT_STATE "state"

/* A snapshot that has not answered by then is taken to be broken. */
#define RESTORE_TIMEOUT_MS 30000

/* The kernel modules that a boot loads. Ends with NULL. */
extern const char *const machine_modules[];

/* Boots the image's kernel. The guest's memory is the empty file `memory`, and stays in it. */
struct machine *machine_boot(const struct machine_spec *spec, const struct image *image, int memory,
			     struct err *err);

/* Goes on from the snapshot in a directory. Its memory is mapped privately and never written. */
struct machine *machine_restore(const struct machine_spec *spec, const char *dir, struct err *err);

/* The same for a snapshot with no page files, but on a copy in `memory`, where it stays. */
struct machine *machine_restore_into(const struct machine_spec *spec, const char *dir, int memory,
				     struct err *err);

/* Parks the link, stops the CPUs and writes out QEMU's disk caches; and the reverse. */
bool machine_pause(struct machine *machine, struct err *err);
bool machine_resume(struct machine *machine, struct err *err);

/* Pauses it for long. To the guest, waking it is one more restore, with that spec's greeting. */
bool machine_hold(struct machine *machine, struct err *err);
bool machine_wake(struct machine *machine, const struct machine_spec *spec, struct err *err);

/* Makes now that moment of machine->dirty. False if the machine's writes cannot be watched. */
bool machine_watch_writes(struct machine *machine, enum moment moment);
void machine_stop_watching(struct machine *machine, const struct err *why);

/* Write a paused machine's SNAPSHOT_STATE: of its CPUs and devices, or with all memory too. */
bool machine_save_devices(struct machine *machine, const char *dir, struct err *err);
bool machine_save_everything(struct machine *machine, const char *dir, struct err *err);

/* Has QEMU write to state_file, since it does not report a full disk. Returns the size, or -1. */
off_t machine_write_output(struct machine *machine, const char *command, cJSON *arguments,
			   struct err *err);

/* Runs a QMP command that writes to a "filename", and appends that file. Takes the arguments. */
bool machine_read_output(struct machine *machine, const char *command, cJSON *arguments,
			 size_t max_bytes, struct buf *out, struct err *err);

/* Names one more node, on top. */
struct disk_node *machine_add_disk_node(struct machine *machine);

/* A pause flushes too, but reports no failure. */
bool machine_flush_disk(struct machine *machine, struct err *err);

/*
 * Flushes the top layer, which is then never written again, and puts an empty one over it. That is
 * open twice: to write it, and read-only for when it is frozen in its turn.
 */
bool machine_push_layer(struct machine *machine, int writer, int reader, struct err *err);

/* Puts merged, open read-only, in the place of the layers between the lowest `kept` and the top. */
bool machine_replace_layers(struct machine *machine, size_t kept, int merged, struct err *err);

/* Ends QEMU at once. Accepts NULL. */
void machine_free(struct machine *machine);
DEFINE_AUTO(machine_free, struct machine *)

#endif

/* Pausing a machine, and writing out what a restore loads. */
#include <fcntl.h>
#include <poll.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/desktop/display.h"
#include "vm/qemu/machine.h"

#define PARK_TIMEOUT_MS 30000
#define MIGRATION_SILENCE_MS 60000

bool machine_pause(struct machine *machine, struct err *err)
{
	if (!link_park(machine->link, now_ms() + PARK_TIMEOUT_MS, err))
		return false;
	if (qmp_call(qemu_qmp(machine->qemu), "stop", NULL, err))
		return true;
	link_resume(machine->link);
	return false;
}

bool machine_resume(struct machine *machine, struct err *err)
{
	link_resume(machine->link);
	return qmp_call(qemu_qmp(machine->qemu), "cont", NULL, err);
}

void machine_stop_watching(struct machine *machine, const struct err *why)
{
	report_debug("checkpoints will compare all written memory, and keep what is free: %s",
		     why->message);
	dirty_pages_free(take_ptr(&machine->dirty));
	machine->cannot_watch = true;
}

bool machine_watch_writes(struct machine *machine, enum moment moment)
{
	struct guest_memory guest;
	struct err failure;

	if (machine->cannot_watch)
		return false;
	if (!machine->dirty && guest_memory_find(&guest, qemu_pid(machine->qemu), machine->memory,
						 machine->memory_pages, &failure))
		machine->dirty = dirty_pages_watch(&guest, &failure);
	if (machine->dirty && dirty_pages_update(machine->dirty, &failure))
		dirty_pages_restart(machine->dirty, moment);
	else
		machine_stop_watching(machine, &failure);
	return machine->dirty;
}

bool machine_save_devices(struct machine *machine, const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, SNAPSHOT_STATE);
	cJSON *arguments = cJSON_CreateObject();

	/* Despite its name, this has nothing to do with Xen. "live" would let go of the disks. */
	json_add_bool(arguments, "live", false);

	off_t size = machine_write_output(machine, "xen-save-devices-state", arguments, err);
	AUTO(close) int file = size < 0 ? -1 : create_file(path, err);

	return file >= 0 && copy_sparse(machine->state_file, file, (uint64_t)size, err) &&
	       (!machine->has_display || display_save_memory(machine, file, size, err));
}

static bool wait_for_migration(struct qmp *qmp, struct err *err)
{
	for (;; qmp_wait_for_change(qmp)) {
		AUTO(cJSON_Delete) cJSON *progress = qmp_query(qmp, "query-migrate", NULL, -1, err);
		const char *status = json_string(json_get(progress, "status"));
		const char *failure = json_string(json_get(progress, "error-desc"));

		if (!progress)
			return false;
		if (!status || streq(status, "failed"))
			return err_set(err, ERR_FAILED, "cannot write the VM's memory: %s",
				       failure ? failure : "QEMU gave no reason");
		if (streq(status, "completed"))
			return true;
	}
}

/* Takes the socket. QEMU closes its end once the migration is over, however it went. */
static bool receive_migration(int socket, int file, const char *path, struct err *err)
{
	AUTO(close) int stream = socket;
	AUTO(free) char *chunk = xmalloc(MIB);
	ssize_t count;

	do {
		if (!wait_fd(stream, POLLIN, now_ms() + MIGRATION_SILENCE_MS))
			return err_set(err, ERR_TIMEOUT, "QEMU does not send the VM's memory");
		count = read(stream, chunk, MIB);
		if (count > 0 && !write_all(file, chunk, (size_t)count))
			return err_sys(err, errno, "cannot write %s", path);
	} while (count > 0 || (count < 0 && errno == EINTR));
	return true;
}

/* From version 11, QEMU migrates to no descriptor of a plain file. Returns a socket, or -1. */
static int start_migration(struct qmp *qmp, struct err *err)
{
	int ends[2];

	if (!os_socketpair(ends)) {
		err_sys(err, errno, "cannot save the VM's state");
		return -1;
	}

	AUTO(close) int ours = ends[0];
	AUTO(close) int theirs = ends[1];
	AUTO(cJSON_Delete) cJSON *given =
		qmp_query(qmp, "getfd", qmp_argument("fdname", "state"), theirs, err);

	if (!given)
		return -1;

	cJSON *unlimited = cJSON_CreateObject();

	json_add_int(unlimited, "max-bandwidth", (int64_t)(1024 * GIB));
	if (!qmp_call(qmp, "migrate-set-parameters", unlimited, err) ||
	    !qmp_call(qmp, "migrate", qmp_argument("uri", "fd:state"), err))
		return -1;
	return take_fd(&ours);
}

bool machine_save_everything(struct machine *machine, const char *dir, struct err *err)
{
	struct qmp *qmp = qemu_qmp(machine->qemu);
	AUTO(free) char *path = path_join(dir, SNAPSHOT_STATE);
	AUTO(close) int file = create_file(path, err);
	int stream = file < 0 ? -1 : start_migration(qmp, err);

	if (stream < 0)
		return false;
	if (receive_migration(stream, file, path, err))
		return wait_for_migration(qmp, err);

	/* The VM cannot go on until QEMU has met the closed socket. */
	wait_for_migration(qmp, &(struct err){ 0 });
	return false;
}

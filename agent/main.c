/* Starts as PID 1 and boots the image, then serves the host over the mux. It never blocks. */
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "agent/boot.h"
#include "agent/cpus.h"
#include "agent/disk_sync.h"
#include "agent/exec/commands.h"
#include "agent/exec/pipe_end.h"
#include "agent/exec/standby.h"
#include "agent/fatal.h"
#include "agent/free_space.h"
#include "agent/fuse/relay.h"
#include "agent/identity.h"
#include "agent/init/handover.h"
#include "agent/jobs/visits.h"
#include "agent/modules.h"
#include "agent/net/outside.h"
#include "agent/net/sockets.h"
#include "agent/port.h"
#include "mux/protocol.h"
#include "util/clock.h"

static struct mux loop_mux;
static int port, children;

static void finish_boot(bool own_init)
{
	static bool finished;

	if (finished)
		return;
	finished = true;
	boot_from_disk();
	if (own_init)
		handover_fork();
	modules_load_on_demand();
	relay_start();
	standby_start();

	/* Otherwise a fork bomb starves the one process that can end it. */
	come_first();
}

/* Whatever the last host had open died with it. */
static void start_epoch(struct mux *mux, const struct record *hello)
{
	AUTO(buf_release) struct buf answer = { 0 };
	int outside_error = 0;

	identity_renew(hello);
	if (record_number(hello, TAG_KEPT_DISK))
		disk_sync_enable();
	if (!record_number(hello, TAG_LEAVE_DISK)) {
		relay_set_unserved(record_number(hello, TAG_NO_FILE_SERVER));
		finish_boot(record_number(hello, TAG_OWN_INIT));
		boot_list_host_name();
		outside_error = outside_begin_epoch(record_number(hello, TAG_DIRECT));
	}
	commands_drop(mux);
	visits_drop();
	sockets_drop(mux);
	mux_reset(mux);

	size_t start = record_begin(&answer, RECORD_HELLO);

	record_add_number(&answer, TAG_VERSION, PROTOCOL_VERSION);
	record_add_number(&answer, TAG_HAS_BASH, access("/bin/bash", X_OK) == 0);
	record_add_number(&answer, TAG_OWN_INIT, handover_done());
	record_add_number(&answer, TAG_ERRNO, (uint64_t)outside_error);
	record_end(&answer, start);
	frame_add(&mux->out, FRAME_HELLO, 0, answer.data, answer.len);
}

static bool open_service(struct mux *mux, uint32_t id, const struct record *service)
{
	if (service->type == RECORD_OPEN_COMMAND)
		return commands_open(mux, id, visit_begin);

	struct mux_stream *stream = mux_accept(mux, id);

	if (!stream)
		return false;
	if (service->type == RECORD_OPEN_LISTENER)
		sockets_listen(mux, stream, (uint16_t)record_number(service, TAG_PORT));
	else if (service->type == RECORD_OPEN_CONNECTION || service->type == RECORD_OPEN_IF_SERVED)
		sockets_connect(mux, stream, service);
	else if (service->type == RECORD_OPEN_FREE_SPACE)
		free_space_tell(mux, stream, service);
	else
		mux_close(mux, stream); /* a service of a later host */
	return true;
}

static bool handle_control(const struct frame *frame, void *context)
{
	struct mux *mux = context;
	struct record record;

	if (frame->type == FRAME_PARK) {
		mux_park(mux);
		return true;
	}
	if (frame->type == FRAME_RESUME) {
		mux->parked = false;
		return true;
	}
	if (record_parse(frame->data, frame->size, frame->size, &record) != PARSE_OK)
		return false;
	if (frame->type == FRAME_OPEN)
		return open_service(mux, frame->stream, &record);
	start_epoch(mux, &record);
	return true;
}

static int watch_children(void)
{
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);

	int fd = signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC);

	if (fd < 0)
		fatal("cannot watch child processes");
	return fd;
}

static void serve(void)
{
	static struct pollset set;
	struct mux *mux = &loop_mux;

	for (;;) {
		struct signalfd_siginfo signal;

		pipe_ends_close();
		set.count = 0;

		int64_t visits_due = visits_run(), commands_due = commands_watch(&set);
		size_t port_slot = pollset_add(&set, port, POLLIN | (mux_flush(mux) ? POLLOUT : 0));
		size_t children_slot = pollset_add(&set, children, POLLIN);

		sockets_watch(mux, &set);
		outside_watch(&set);
		standby_watch(&set);
		if (poll(set.fds, set.count, ms_until(MIN(visits_due, commands_due))) < 0)
			continue;
		standby_take_news(&set);
		if ((pollset_events(&set, port_slot) & ~POLLOUT) && !mux_read_port(mux, port))
			fatal("lost the host");
		errno = EPROTO;
		if (!mux_parse(mux, handle_control, mux))
			fatal("cannot understand the host");
		if (pollset_events(&set, children_slot) &&
		    read(children, &signal, sizeof(signal)) > 0)
			commands_reap();
		commands_run(&set);
		outside_run(&set);
		sockets_run(mux, &set);
		if (!mux_write_port(mux, port))
			fatal("cannot write to the host");
	}
}

int main(int argc, char **argv)
{
	if (getpid() != 1)
		return modules_answer_kernel(argc, argv);
	boot_devices();
	signal(SIGPIPE, SIG_IGN);
	children = watch_children();
	port = port_open(PORT_MUX, O_NONBLOCK);
	mux_init(&loop_mux, MUX_AGENT);
	standby_run(serve);
}

#include "vm/build/setup.h"

#include "util/clock.h"
#include "util/report.h"
#include "util/text.h"

#define KEPT_OUTPUT (256 * KIB)
#define SCRIPT_TIMEOUT_MS (3600 * INT64_C(1000))
#define MAX_LINE (4 * KIB)
/* A VM's disk can be larger than its image's but never smaller, so the image's stays modest. */
#define ROOM_BYTES (6 * (uint64_t)GIB)

struct vm_options setup_vm_options(const struct vm_options *user, const struct image *image)
{
	struct vm_options options = VM_OPTIONS_DEFAULT;

	options.store = user->store;
	options.image = image->dir;
	options.cpus = user->cpus;
	options.memory_mib = MAX(options.memory_mib, user->memory_mib);
	options.accel = user->accel;
	options.init = INIT_ESQ;
	options.boot_timeout_ms = user->boot_timeout_ms;
	return options;
}

uint64_t setup_roomy_disk_mib(const struct image *image)
{
	uint64_t size = image->disk_bytes;

	return ((size < ROOM_BYTES ? size + ROOM_BYTES : size) + MIB - 1) / MIB;
}

struct network_options setup_network(const struct vm_options *user, const char *const *mirrors)
{
	return (struct network_options){
		.proxy = true,
		.mirrors = mirrors,
		.upstream_proxy = user->network.upstream_proxy,
		.upstream_ca = user->network.upstream_ca,
	};
}

bool setup_start(struct setup *setup, struct vm *vm, struct process_spec spec, struct err *err)
{
	spec.pipe_stdin = true;
	spec.merge_stderr = true;
	setup->process = vm_spawn(vm, &spec, err);
	return setup->process;
}

void setup_release(struct setup *setup)
{
	process_free(setup->process);
	buf_release(&setup->output);
}

static void show_lines(struct setup *setup)
{
	const char *end = buf_str(&setup->output) + setup->output.len;

	while (setup->unshown) {
		const char *line = end - setup->unshown;
		size_t len = 0;

		while (len < MIN(setup->unshown, MAX_LINE) && line[len] != '\n' &&
		       line[len] != '\r')
			len++;
		if (len == setup->unshown && !setup->ended)
			return;
		if (len && setup->show)
			report_note("  %.*s", (int)len, line);
		setup->unshown -= len + (len < setup->unshown && len < MAX_LINE);
	}
}

static bool take_event(struct setup *setup, const struct process_event *event, struct err *err)
{
	if (event->type == PROCESS_FAILED) {
		*err = *event->error;
		return err_wrap(err, "cannot %s", setup->action);
	}
	if (event->type == PROCESS_EXITED) {
		setup->ended = true;
		setup->result = event->result;
	} else if (event->type == PROCESS_STDOUT || event->type == PROCESS_STDERR) {
		buf_add(&setup->output, event->data, event->len);
		setup->unshown += event->len;
	}
	show_lines(setup);
	if (setup->output.len > KEPT_OUTPUT)
		buf_consume(&setup->output, setup->output.len - KEPT_OUTPUT);
	return true;
}

/* Takes one event, or else waits until something may have changed. */
static bool step(struct setup *setup, unsigned wants, struct err *err)
{
	struct process_event event;

	if (process_next(setup->process, wants, &event))
		return take_event(setup, &event, err);
	return process_wait(setup->process, wants, NULL, err);
}

static bool explain_end(const struct setup *setup, struct err *err)
{
	if (setup->result.timed_out)
		err_set(err, ERR_TIMEOUT, "cannot %s: it took too long", setup->action);
	else if (setup->result.signal)
		err_set(err, ERR_FAILED, "cannot %s: signal %d ended it", setup->action,
			setup->result.signal);
	else
		err_set(err, ERR_FAILED, "cannot %s: it ended with status %d", setup->action,
			setup->result.exit_code);

	const char *output = buf_str(&setup->output);
	size_t blank = strspn(output, "\n");

	/* Lines that were shown stand right above the error already. */
	return !setup->show && err_detail(err, output + blank, setup->output.len - blank);
}

bool setup_write(struct setup *setup, const void *data, size_t len, struct err *err)
{
	for (size_t done = 0; done < len;) {
		if (setup->ended)
			return explain_end(setup, err);

		size_t taken = process_write(setup->process, (const char *)data + done, len - done);

		done += taken;
		if (!taken && !step(setup, WANT_OUTPUT | WANT_STDIN_ROOM, err))
			return false;
	}
	return true;
}

bool setup_await_newline(struct setup *setup, struct err *err)
{
	while (*buf_str(&setup->output) != '\n') {
		if (setup->ended)
			return explain_end(setup, err);
		if (!step(setup, WANT_OUTPUT, err))
			return false;
	}
	buf_consume(&setup->output, 1);
	setup->unshown = MIN(setup->unshown, setup->output.len);
	return true;
}

bool setup_finish(struct setup *setup, struct err *err)
{
	if (!setup->ended)
		process_end_stdin(setup->process);
	while (!setup->ended)
		if (!step(setup, WANT_OUTPUT, err))
			return false;
	return setup->result.exit_code == 0 || explain_end(setup, err);
}

bool setup_run_script(struct setup *setup, struct vm *vm, const char *script,
		      const char *const *args, const struct buf *input, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };
	AUTO(free) char *path = xasprintf("PATH=%s:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
					  strlist_get_env(vm_info(vm)->env, "PATH"));

	strlist_add_all(&argv, STRINGS("/bin/sh", "-ec", script, "sh"));
	strlist_add_all(&argv, args);

	const struct process_spec spec = {
		.argv = strlist_vector(&argv),
		.env = STRINGS(path, "DEBIAN_FRONTEND=noninteractive"),
		.as_root = true,
		.timeout_ms = setup->timeout_ms ? setup->timeout_ms : SCRIPT_TIMEOUT_MS,
	};

	return setup_start(setup, vm, spec, err) &&
	       (!input || setup_write(setup, buf_str(input), input->len, err)) &&
	       setup_finish(setup, err);
}

bool setup_run_quietly(struct vm *vm, const char *action, const char *script,
		       const char *const *args, struct err *err)
{
	AUTO(setup_release) struct setup setup = { .action = action };

	return setup_run_script(&setup, vm, script, args, NULL, err);
}

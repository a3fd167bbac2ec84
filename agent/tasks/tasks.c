#include "agent/tasks/tasks.h"

#include <string.h>

#include "agent/build/tasks.h"
#include "agent/cow/tasks.h"
#include "agent/desktop/tasks.h"
#include "agent/init/tasks.h"
#include "agent/net/tasks.h"
#include "agent/tasks/clock.h"
#include "agent/tasks/copy.h"
#include "agent/tasks/disk.h"
#include "agent/tasks/envd/task.h"
#include "agent/tasks/files/task.h"
#include "agent/tasks/free_pages.h"
#include "agent/tasks/rehearse.h"
#include "agent/tasks/unpack.h"
#include "agent/tasks/usage.h"
#include "agent/tasks/users.h"
#include "agent/trust/task.h"
#include "util/mem.h"

static const struct {
	const char *name;
	task_fn *run;
} tasks[] = {
	/* clang-format off */
	{ "build-begin", build_begin_task },
	{ "build-end", build_end_task },
	{ "build-pack", build_pack_task },
	{ "build-place", build_place_task },
	{ "build-receive", build_receive_task },
	{ "build-run", build_run_task },
	{ "cow-discard", cow_discard_task },
	{ "cow-list", cow_list_task },
	{ "cow-read", cow_read_task },
	{ "cow-settle", cow_settle_task },
	{ "envd-files", envd_files_task },
	{ "files", files_task },
	{ "free-pages", free_pages_task },
	{ "init-await", init_await_task },
	{ "init-start", init_start_task },
	{ "init-stop", init_stop_task },
	{ "init-variables", init_variables_task },
	{ "input", input_task },
	{ "pointer-position", pointer_position_task },
	{ "raise-display", raise_display_task },
	{ "raise-nic", raise_nic_task },
	{ "receive-tree", receive_tree_task },
	{ "rehearse", rehearse_task },
	{ "send-tree", send_tree_task },
	{ "shutdown", shutdown_task },
	{ "steady-clock", steady_clock_task },
	{ "sync", sync_task },
	{ "trim", trim_task },
	{ "trust-ca", trust_ca_task },
	{ "unpack", unpack_task },
	{ "usage", usage_task },
	{ "user-add", user_add_task },
	{ "user-find", user_find_task },
	{ "user-list", user_list_task },
	{ "user-remove", user_remove_task },
	/* clang-format on */
};

task_fn *task_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++)
		if (strcmp(tasks[i].name, name) == 0)
			return tasks[i].run;
	return NULL;
}

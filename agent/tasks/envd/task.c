#include "agent/tasks/envd/task.h"

#include <sys/stat.h>

#include "agent/accounts.h"
#include "agent/tasks/envd/call.h"

static void find_user(struct envd_call *call, const char *default_name)
{
	AUTO(free) char *given = record_string(&call->request, ENVD_TAG_USER);
	const char *name = given ? given : default_name;
	struct passwd user;

	if (!accounts_resolve(name, &user))
		envd_fail(ENVD_NO_SUCH_USER, "the sandbox has no user '%.200s'", name);
	call->uid = user.pw_uid;
	call->gid = user.pw_gid;
	call->home = xstrdup(user.pw_dir);
}

int envd_files_task(int argc, char **argv)
{
	static envd_fn *const handlers[] = {
		[ENVD_STAT] = envd_stat,
		[ENVD_LIST] = envd_list,
		[ENVD_MAKE_DIRECTORY] = envd_make_directory,
		[ENVD_MOVE] = envd_move,
		[ENVD_REMOVE] = envd_remove,
		[ENVD_READ] = envd_read,
		[ENVD_WRITE] = envd_write,
		[ENVD_WATCH] = envd_watch,
		[ENVD_ADD_WATCHER] = envd_add_watcher,
		[ENVD_TAKE_EVENTS] = envd_ask_watcher,
		[ENVD_REMOVE_WATCHER] = envd_ask_watcher,
	};
	struct buf storage = { 0 };
	struct envd_call call = { 0 };

	if (argc != 2 || !envd_receive(STDIN_FILENO, &storage, &call.request))
		return 1;
	if (call.request.type >= ARRAY_SIZE(handlers) || !handlers[call.request.type])
		envd_fail(ENVD_BROKEN, "this sandbox's agent is too old for that call");
	umask(022);
	find_user(&call, argv[1]);
	call.workdir = record_string(&call.request, ENVD_TAG_WORKDIR);
	call.path = envd_path(&call, &call.request, ENVD_TAG_PATH);
	handlers[call.request.type](&call);
	record_end(&call.answers, record_begin(&call.answers, ENVD_DONE));
	envd_send(&call.answers);
	return 0;
}

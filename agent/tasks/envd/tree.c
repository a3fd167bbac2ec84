/* Making, moving and removing names. */
#include <stdio.h>
#include <string.h>

#include "agent/tasks/envd/call.h"
#include "agent/tasks/files/call.h"

void envd_make_directory(struct envd_call *call)
{
	envd_make_parents(call, call->path);
	if (mkdir(call->path, 0755) == 0) {
		envd_give_to_user(call, call->path);
		envd_answer_entry(call, call->path);
		return;
	}
	if (errno != EEXIST)
		envd_fail_to("make the directory", call->path);
	envd_require_directory("make the directory", call->path);
	envd_fail(ENVD_EXISTS, "the directory '%.800s' already exists", call->path);
}

void envd_move(struct envd_call *call)
{
	AUTO(free) char *destination = envd_path(call, &call->request, ENVD_TAG_DESTINATION);
	struct stat info;

	if (lstat(call->path, &info) < 0)
		envd_fail_to("move", call->path);
	envd_make_parents(call, destination);
	if (rename(call->path, destination) == 0)
		envd_answer_entry(call, destination);
	else if (errno == EXDEV)
		envd_fail(ENVD_INVALID,
			  "cannot move '%.800s' to another file system; run mv as a command",
			  call->path);
	else
		envd_fail_to("move that to", destination);
}

void envd_remove(struct envd_call *call)
{
	struct call removal = { .path = call->path, .flags = FILE_RECURSIVE | FILE_FORCE };

	if (strcmp(strrchr(call->path, '/'), "/..") == 0)
		removal.why = "it ends in ..";
	else if (remove_call(&removal) || (errno == ENOTDIR && access(call->path, F_OK) < 0))
		return;
	if (removal.why)
		envd_fail(ENVD_INVALID, "cannot remove '%.800s': %s", call->path, removal.why);
	envd_fail_to("remove", call->path);
}

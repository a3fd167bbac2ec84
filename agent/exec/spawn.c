#include "agent/exec/spawn.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "mux/protocol.h"

static bool open_pipe(int *ours, int *theirs, bool we_read)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	*ours = ends[!we_read];
	*theirs = ends[we_read];
	return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

static bool duplicate(int fd, int *copy)
{
	*copy = fcntl(fd, F_DUPFD_CLOEXEC, CHILD_FDS);
	return *copy >= 0;
}

static bool open_null(int *fd)
{
	*fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	return *fd >= 0;
}

void resize_terminal(int terminal, const struct record *record)
{
	struct winsize size = {
		.ws_row = (unsigned short)record_number(record, TAG_ROWS),
		.ws_col = (unsigned short)record_number(record, TAG_COLUMNS),
	};

	ioctl(terminal, TIOCSWINSZ, &size);
}

static bool open_terminal(const struct record *request, struct spawned *ours, int *theirs)
{
	ours->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (ours->terminal < 0 || unlockpt(ours->terminal) < 0)
		return false;
	resize_terminal(ours->terminal, request);

	int peer = ioctl(ours->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);

	ours->terminal_peer = peer;
	return peer >= 0 && duplicate(peer, &theirs[0]) && duplicate(peer, &theirs[1]) &&
	       duplicate(peer, &theirs[2]) && duplicate(ours->terminal, &ours->in) &&
	       duplicate(ours->terminal, &ours->out);
}

static bool open_stdio(const struct record *request, struct spawned *ours, int *theirs)
{
	uint64_t flags = record_number(request, TAG_FLAGS);

	if (flags & SPAWN_TTY)
		return open_terminal(request, ours, theirs);
	if (flags & SPAWN_PIPE_STDIN ? !open_pipe(&ours->in, &theirs[0], false)
				     : !open_null(&theirs[0]))
		return false;
	if (!open_pipe(&ours->out, &theirs[1], true))
		return false;
	if (flags & SPAWN_MERGE_STDERR)
		return duplicate(theirs[1], &theirs[2]);
	return open_pipe(&ours->errors, &theirs[2], true);
}

bool spawn(const struct record *request, uint64_t tree_mark, struct spawned *spawned)
{
	struct spawned ours = { -1, -1, -1, -1, -1, -1, -1 };
	int theirs[CHILD_FDS] = { -1, -1, -1, -1 };

	if (open_stdio(request, &ours, theirs) && open_pipe(&ours.status, &theirs[STATUS_FD], true))
		ours.pid = launch(request, tree_mark, theirs);
	for (int fd = 0; fd < CHILD_FDS; fd++)
		close_fd(&theirs[fd]);
	if (ours.pid > 0) {
		*spawned = ours;
		return true;
	}
	close_fd(&ours.in);
	close_fd(&ours.out);
	close_fd(&ours.errors);
	close_fd(&ours.terminal);
	close_fd(&ours.terminal_peer);
	close_fd(&ours.status);
	return false;
}

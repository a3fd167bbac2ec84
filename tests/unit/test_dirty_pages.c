/* A child that has mapped a file privately stands in for QEMU. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/qemu/dirty_pages.h"

#define PAGES 4096
#define IN_FILE 'f'

struct order {
	uint32_t page, count;
	bool by_kernel;
	char value;
};

struct child {
	pid_t pid;
	int socket, file;
	struct guest_memory memory;
	struct dirty_pages *dirty;
};

static void ignore(int signal)
{
	(void)signal;
}

static void obey(int socket, int file)
{
	char *memory =
		mmap(NULL, PAGES * MEMORY_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
	struct order order;

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
	while (write_all(socket, "", 1) &&
	       read_full(socket, &order, sizeof(order)) == sizeof(order))
		for (size_t page = order.page; page < order.page + order.count; page++)
			if (!order.by_kernel)
				memory[page * MEMORY_PAGE] = order.value;
			else if (read_full(socket, memory + page * MEMORY_PAGE, 1) != 1)
				_exit(1);
	_exit(0);
}

static void await_child(const struct child *child)
{
	char done;

	assert_int_equal(read_full(child->socket, &done, 1), 1);
}

static void end_child(struct child *child)
{
	dirty_pages_free(child->dirty);
	kill(child->pid, SIGKILL);
	assert_int_equal(waitpid(child->pid, NULL, 0), child->pid);
	close(child->socket);
	close(child->file);
}

static struct child start_child(void)
{
	struct child child = { .file = open("memory", O_RDWR | O_CREAT | O_CLOEXEC, 0600) };
	struct err err = { 0 };
	int ends[2];

	assert_int_equal(ftruncate(child.file, PAGES * MEMORY_PAGE), 0);
	for (size_t page = 0; page < PAGES; page++)
		assert_true(
			pwrite_all(child.file, &(char){ IN_FILE }, 1, (off_t)(page * MEMORY_PAGE)));
	assert_true(os_socketpair(ends));
	child.pid = fork();
	if (!child.pid) {
		close(ends[0]);
		obey(ends[1], child.file);
	}
	close(ends[1]);
	child.socket = ends[0];
	await_child(&child);
	if (!guest_memory_find(&child.memory, child.pid, child.file, PAGES, &err) ||
	    !(child.dirty = dirty_pages_watch(&child.memory, &err))) {
		end_child(&child);
		print_message("%s\n", err.message);
		skip();
	}
	return child;
}

static void give_order(const struct child *child, const struct order *order)
{
	assert_true(write_all(child->socket, order, sizeof(*order)));
	for (size_t i = 0; order->by_kernel && i < order->count; i++)
		assert_true(write_all(child->socket, &order->value, 1));
	await_child(child);
}

/* Never the first page, which dirty_pages_settle writes. */
static void write_at_random(const struct child *child, bool *written, char *content)
{
	static struct order order;

	for (size_t i = random_below(1500); i--;) {
		order.count = 1 + (uint32_t)random_below(i % 100 ? 1 : 100);
		order.page = 1 + (uint32_t)random_below(PAGES - order.count);
		order.by_kernel = random_below(2);
		order.value = (char)random_below(3);
		give_order(child, &order);
		memset(written + order.page, true, order.count);
		memset(content + order.page, order.value, order.count);
	}
}

static void assert_written(const struct child *child, enum moment moment, const bool *written)
{
	bool marks[PAGES] = { 0 };

	dirty_pages_mark(child->dirty, moment, marks);
	assert_memory_equal(marks + 1, written + 1, PAGES - 1);
}

TEST(exactly_the_written_pages_are_found_and_no_other_is_discarded)
{
	struct child child = start_child();
	bool ever[PAGES] = { 0 }, marks[PAGES];
	char content[PAGES], page[MEMORY_PAGE];
	struct err err = { 0 };
	size_t discarded = 0;

	memset(content, IN_FILE, PAGES);
	for (int round = 0; round < 12; round++) {
		bool lately[PAGES] = { 0 };

		dirty_pages_restart(child.dirty, SINCE_GIVING_BACK_BEGAN);
		write_at_random(&child, lately, content);

		/* The child's own read must survive both this and the calls in its name. */
		kill(child.pid, SIGUSR1);
		memset(marks, false, PAGES / 2);
		memset(marks + PAGES / 2, round % 2, PAGES / 2);
		assert_true(dirty_pages_discard(child.dirty, SINCE_GIVING_BACK_BEGAN, marks,
						NO_DEADLINE, &err));
		for (size_t i = 0; i < PAGES; i++) {
			ever[i] |= lately[i];
			assert_true(guest_memory_read(&child.memory, i, 1, page, &err));
			if (page[0] == content[i])
				continue;
			assert_true(round % 2 && i >= PAGES / 2 && !lately[i] &&
				    page[0] == IN_FILE);
			content[i] = IN_FILE;
			discarded++;
		}
		assert_true(dirty_pages_update(child.dirty, &err));
		assert_written(&child, SINCE_GIVING_BACK_BEGAN, lately);
		assert_written(&child, SINCE_CHECKPOINT, ever);
	}
	assert_true(discarded > 0);
	for (size_t i = 0; i < PAGES; i++)
		assert_true(pread(child.file, page, 1, (off_t)(i * MEMORY_PAGE)) == 1 &&
			    page[0] == IN_FILE);
	end_child(&child);
}

TEST(a_stopped_or_dead_process_is_refused_and_left_as_it_is)
{
	struct child child = start_child();
	bool marks[PAGES] = { 0 };
	siginfo_t change;
	struct err err;

	kill(child.pid, SIGSTOP);
	assert_int_equal(waitid(P_PID, (id_t)child.pid, &change, WSTOPPED), 0);
	assert_false(dirty_pages_discard(child.dirty, SINCE_CHECKPOINT, marks, NO_DEADLINE, &err));
	assert_contains(err.message, "not running");
	kill(child.pid, SIGCONT);
	give_order(&child, &(struct order){ 1, 1 });
	kill(child.pid, SIGKILL);
	assert_int_equal(waitid(P_PID, (id_t)child.pid, &change, WEXITED | WNOWAIT), 0);
	assert_false(dirty_pages_discard(child.dirty, SINCE_CHECKPOINT, marks, NO_DEADLINE, &err));
	assert_false(dirty_pages_settle(child.dirty, &err));
	end_child(&child);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(exactly_the_written_pages_are_found_and_no_other_is_discarded),
		test_in_temp_dir(a_stopped_or_dead_process_is_refused_and_left_as_it_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

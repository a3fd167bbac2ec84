#include "agent/tasks/copy.h"

#include <stdio.h>

#include "mux/tree.h"

static int finish(bool succeeded, const struct buf *failure)
{
	fputs(buf_str(failure), stderr);
	return succeeded ? 0 : 1;
}

static bool write_out(const void *data, size_t len, void *stream)
{
	return fwrite(data, 1, len, stream) == len;
}

int send_tree_task(int argc, char **argv)
{
	AUTO(buf_release) struct buf failure = { 0 };
	struct tree_counts counts = { 0 };

	return finish(argc == 2 &&
			      tree_send((struct tree_top){ argv[1] }, (struct tree_filter){ 0 },
					write_out, stdout, &counts, &failure),
		      &failure);
}

static bool receive(const char *source, const char *destination, struct buf *failure)
{
	const struct tree_top top = { destination, .missing = tree_missing_parents(destination) };
	AUTO(tree_writer_free) struct tree_writer *writer = tree_writer_new(source, top, failure);
	struct tree_counts counts;

	return writer && tree_writer_feed_from(writer, STDIN_FILENO) &&
	       tree_writer_finish(writer, &counts);
}

int receive_tree_task(int argc, char **argv)
{
	AUTO(buf_release) struct buf failure = { 0 };

	return finish(argc == 3 && receive(argv[1], argv[2], &failure), &failure);
}

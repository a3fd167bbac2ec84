#include "util/stock.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/text.h"
#include "util/thread.h"

/* Whoever has just taken an item gets the CPU first. */
#define HOLD_OFF_MS 50
#define SOURCE_CHECK_MS 1000
#define WAIT_MS 5000

struct shelf {
	struct shelf *next;
	char *key, *source;
	int source_fd; /* so that no other file gets its inode's number */
	void *recipe;
	void *items[STOCK_SHELF_MAX];
	size_t count, wanted;
	int64_t idle_at;
	bool is_over;
};

struct stock {
	const struct stock_maker *maker;
	pthread_t thread;

	struct monitor monitor; /* guards the rest */
	struct shelf *shelves; /* the last wanted comes first; only the thread frees one */
	const struct shelf *in_work;
	int64_t work_from;
	bool has_thread, is_closing;
};

static bool is_over(struct shelf *shelf)
{
	struct stat held, named;

	return shelf->is_over |= now_ms() >= shelf->idle_at || fstat(shelf->source_fd, &held) < 0 ||
				 stat(shelf->source, &named) < 0 || held.st_ino != named.st_ino ||
				 held.st_dev != named.st_dev;
}

static struct shelf **find(struct stock *stock, const char *key)
{
	struct shelf **place = &stock->shelves;

	while (*place && (!streq((*place)->key, key) || is_over(*place)))
		place = &(*place)->next;
	return place;
}

static void shelf_free(const struct stock_maker *maker, struct shelf *shelf)
{
	while (shelf->count)
		maker->drop(shelf->items[--shelf->count]);
	maker->free_recipe(shelf->recipe);
	close_fd(&shelf->source_fd);
	free(shelf->key);
	free(shelf->source);
	free(shelf);
}

static bool clear_a_shelf(struct stock *stock)
{
	struct shelf **place = &stock->shelves;

	for (size_t kept = 0;
	     *place && kept < stock->maker->shelves && !stock->is_closing && !is_over(*place);
	     kept++)
		place = &(*place)->next;

	struct shelf *shelf = *place;

	if (!shelf)
		return false;
	*place = shelf->next;
	monitor_leave(&stock->monitor);
	shelf_free(stock->maker, shelf);
	monitor_enter(&stock->monitor);
	return true;
}

static struct shelf *find_emptiest(const struct stock *stock)
{
	struct shelf *emptiest = NULL;

	for (struct shelf *shelf = stock->shelves; shelf; shelf = shelf->next)
		if (shelf->count < shelf->wanted && (!emptiest || shelf->count < emptiest->count))
			emptiest = shelf;
	return emptiest;
}

static void add_item(struct stock *stock, struct shelf *shelf)
{
	stock->in_work = shelf;
	monitor_leave(&stock->monitor);

	void *item = stock->maker->make(shelf->recipe);

	monitor_enter(&stock->monitor);
	stock->in_work = NULL;
	if (item)
		shelf->items[shelf->count++] = item;
	else
		shelf->is_over = true;
	monitor_notify(&stock->monitor);
}

static void *keep_filled(void *context)
{
	struct stock *stock = context;

	monitor_enter(&stock->monitor);
	while (stock->shelves || !stock->is_closing) {
		if (clear_a_shelf(stock))
			continue;

		struct shelf *shelf = find_emptiest(stock);

		if (shelf && now_ms() >= stock->work_from)
			add_item(stock, shelf);
		else
			monitor_wait(&stock->monitor, shelf            ? stock->work_from
						      : stock->shelves ? now_ms() + SOURCE_CHECK_MS
								       : NO_DEADLINE);
	}
	monitor_leave(&stock->monitor);
	return NULL;
}

struct stock *stock_new(const struct stock_maker *maker)
{
	struct stock *stock = xcalloc(1, sizeof(*stock));

	stock->maker = maker;
	monitor_init(&stock->monitor);
	return stock;
}

void stock_free(struct stock *stock)
{
	if (!stock)
		return;
	monitor_enter(&stock->monitor);
	stock->is_closing = true;
	monitor_notify(&stock->monitor);
	monitor_leave(&stock->monitor);
	if (stock->has_thread)
		pthread_join(stock->thread, NULL);
	monitor_destroy(&stock->monitor);
	free(stock);
}

static void hold_off(struct stock *stock)
{
	stock->work_from = now_ms() + HOLD_OFF_MS;
	monitor_notify(&stock->monitor);
}

void stock_want(struct stock *stock, const char *key, const char *source, size_t count,
		void *recipe)
{
	monitor_enter(&stock->monitor);
	if (!stock->has_thread)
		stock->has_thread =
			thread_create(&stock->thread, keep_filled, stock, &(struct err){ 0 });

	struct shelf **place = find(stock, key), *shelf = *place;

	if (shelf) {
		*place = shelf->next;
	} else if (stock->has_thread) {
		shelf = xmalloc(sizeof(*shelf));
		*shelf = (struct shelf){ NULL, xstrdup(key), xstrdup(source),
					 open(source, O_RDONLY | O_CLOEXEC), take_ptr(&recipe) };
	}
	if (shelf) {
		shelf->wanted = MIN(count, STOCK_SHELF_MAX);
		shelf->idle_at = now_ms() + STOCK_IDLE_MS;
		shelf->next = stock->shelves;
		stock->shelves = shelf;
		hold_off(stock);
	}
	monitor_leave(&stock->monitor);
	if (recipe)
		stock->maker->free_recipe(recipe);
}

void *stock_take(struct stock *stock, const char *key, bool waits)
{
	int64_t deadline = now_ms() + (waits ? WAIT_MS : 0);
	struct shelf *shelf;

	monitor_enter(&stock->monitor);
	while ((shelf = *find(stock, key)) && !shelf->count && stock->in_work == shelf &&
	       now_ms() < deadline)
		monitor_wait(&stock->monitor, deadline);

	void *item = shelf && shelf->count ? shelf->items[--shelf->count] : NULL;

	hold_off(stock);
	monitor_leave(&stock->monitor);
	return item;
}

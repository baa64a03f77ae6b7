// The cases of every framework. Each is named for the kind of error that a sweep must find, or `Clean` for none.
#include "store.h"

CASE(Clean, Exception) { SHOULD_EQUAL(store::round_trip(3), 3); }

CASE(Clean, Status) {
  int* block = store::allocate();
  MUST_EQUAL(store::try_clear(block), cudaSuccess);
  store::release(block);
}

CASE(Clean, StatusInALoop) {
  int* blocks[2];
  for (int*& block : blocks) MUST_EQUAL(store::try_allocate(&block), 0);
  for (int* block : blocks) store::release(block);
}

CASE(Clean, Cache) { SHOULD_EQUAL(store::constant(false), 7); }

CASE(Swallowed, Ignored) {
  store::Cell cell;
  cell.set(5);
  SHOULD_EQUAL(store::read_badly(cell), 5);
}

CASE(Leak, UnderADestructor) {
  store::Cell cell;
  cell.set_badly(1);
}

CASE(Unrecovered, Cache) { SHOULD_EQUAL(store::constant(true), 7); }

CASE(Crash, Destructor) { store::EventBadly event; }

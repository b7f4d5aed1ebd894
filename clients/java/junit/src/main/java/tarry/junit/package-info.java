/** Runs Tarry for JUnit tests, with or without Spring. Start with {@link tarry.junit.TarryTest}. */
@NullMarked
package tarry.junit;

import org.jspecify.annotations.NullMarked;

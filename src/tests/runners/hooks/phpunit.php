<?php
// PHP runs this before every script of a test command. If the script is PHPUnit, it is asked for a JUnit report.
call_user_func(function () {
    $words = isset($_SERVER['argv']) ? $_SERVER['argv'] : array('');
    if (!preg_match('~(^|[/\\\\])phpunit(-[\d.]+)?(\.phar)?$~', (string) reset($words))) {
        return;
    }
    $isNested = array_filter(explode(' ', file_get_contents(__DIR__ . '/marks')), 'getenv');
    $runsNoTest = preg_grep('/^(-h$|--(help|version|list-|check-|atleast-|generate-|migrate-|warm-))/', $words);
    // A second report would replace the project's own, which is then read instead.
    $settings = array_map('file_get_contents', glob('phpunit*.xml*') ?: array());
    if ($isNested || $runsNoTest || preg_grep('/^--log-junit|<junit |type="junit"/', array_merge($words, $settings))) {
        return;
    }
    putenv('ADLC_PI_IN_TEST=1');
    $report = __DIR__ . '/' . uniqid() . '.xml';
    touch($report);
    array_splice($_SERVER['argv'], 1, 0, array('--log-junit', $report));
});

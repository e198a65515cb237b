# Loaded into every Ruby process of a test command, to write a report from inside RSpec, minitest or test-unit.
# It requires nothing: a gem that is loaded before Bundler may be the wrong version.
module AdlcPi
  FOLDER = __dir__
  NAME = Module.instance_method(:name)

  class << self
    # True only for the first reporter of a process, so runs that its tests start are ignored.
    def claim(reporter, runner)
      return @reporter.equal?(reporter) if @report

      @reporter = reporter
      @report = File.open(File.join(FOLDER, "#{runner}.#{Process.pid}"), 'ab')
      @report.sync = true
      ENV['ADLC_PI_IN_TEST'] = '1'
      true
    end

    def write(record)
      @report.write("#{json(record)}\n")
    end

    def json(value)
      case value
      when Hash then "{#{value.reject { |_, item| item.nil? }.map { |key, item| "\"#{key}\":#{json(item)}" }.join(',')}}"
      when Array then "[#{value.map { |item| json(item) }.join(',')}]"
      when true then 'true'
      else "\"#{value.to_s.dup.force_encoding('UTF-8').scrub.gsub(/["\\\x00-\x1f]/) { |char| format('\\u%04x', char.ord) }}\""
      end
    end

    def describe(error)
      frame = (error.backtrace || []).find { |line| line !~ %r{/gems/|/lib/ruby/|^<internal|adlc_pi\.rb} }
      { message: "#{error.class}: #{error.message}"[0, 8000], frame: frame }
    end

    def unloaded(error, file, files)
      write(load: describe(error).merge(file: file && File.expand_path(file), blocks: files.map { |path| File.expand_path(path) }.uniq))
    end

    # Nothing of ours may fail the project's tests. The reader notices an incomplete report.
    def quietly
      yield
    rescue StandardError
      nil
    end
  end

  module RSpecReporter
    def start(*)
      AdlcPi.quietly { AdlcPi.claim(self, 'rspec') }
      super
    end

    def notify_non_example_exception(error, context)
      AdlcPi.quietly do
        next unless AdlcPi.claim(self, 'rspec')

        file = context[/while loading (.*)\.$/, 1]
        next AdlcPi.write(test: AdlcPi.describe(error).merge(name: context, status: 'failed')) unless file

        AdlcPi.unloaded(error, (file if File.file?(file)), RSpec.configuration.files_to_run)
      end
      super
    end

    # In the order of the source, since examples with one name are numbered, and may run in any order.
    def finish(*)
      AdlcPi.quietly do
        next unless AdlcPi.claim(self, 'rspec')

        examples.sort_by { |example| example.metadata[:scoped_id].split(':').map(&:to_i) }.each do |example|
          about = example.metadata
          result = example.execution_result
          # RSpec makes up a title from the line number, or from the last matcher that ran.
          title = about[:description_args].empty? ? '(no title)' : example.description
          status = { passed: 'passed', failed: 'failed', pending: 'skipped' }[result.status] || 'unfinished'
          AdlcPi.write(test: {
            file: File.expand_path(about[:rerun_file_path], AdlcPi::START),
            name: [*example.example_group.parent_groups.reverse.map(&:description), title].join(' > '),
            status: RSpec.configuration.dry_run? ? 'skipped' : status,
            message: result.pending_message
          }.merge(status == 'failed' ? AdlcPi.describe(result.exception) : {}))
        end
        AdlcPi.write(end: true)
      end
      super
    end
  end

  module MinitestReporter
    def start(*)
      AdlcPi.quietly { AdlcPi.claim(self, 'minitest') }
      super
    end

    def record(result)
      AdlcPi.quietly do
        next unless AdlcPi.claim(self, 'minitest')

        error = result.failure.respond_to?(:error) ? result.failure.error : result.failure
        AdlcPi.write(test: {
          file: File.expand_path(result.source_location.first, AdlcPi::START),
          # A spec's name begins with its position.
          name: "#{result.klass} > #{result.name.to_s.sub(/\Atest_\d{4}_/, '')}",
          status: result.skipped? ? 'skipped' : result.passed? ? 'passed' : 'failed'
        }.merge(error ? AdlcPi.describe(error) : {}))
      end
      super
    end

    def report(*)
      AdlcPi.quietly { AdlcPi.write(end: true) if AdlcPi.claim(self, 'minitest') }
      super
    end
  end

  module TestUnitMediator
    def run(*)
      return super unless AdlcPi.quietly { AdlcPi.claim(self, 'minitest') }

      faults = []
      add_listener(Test::Unit::TestResult::FAULT) { |fault| faults << fault }
      add_listener(Test::Unit::TestCase::FINISHED_OBJECT) do |test|
        AdlcPi.quietly do
          fault = faults.find { |each| %w[Failure Error].include?(each.label) }
          skip = faults.find { |each| %w[Omission Pending].include?(each.label) }
          AdlcPi.write(test: {
            file: File.expand_path(Kernel.instance_method(:method).bind(test).call(test.method_name).source_location.first, AdlcPi::START),
            name: "#{test.class} > #{test.local_name}",
            status: fault ? 'failed' : skip ? 'skipped' : 'passed',
            message: (fault || skip)&.message
          })
        end
        faults.clear
      end
      super.tap { AdlcPi.quietly { AdlcPi.write(end: true) } }
    end
  end

  START = Dir.pwd
  TEST_FILE = %r{(?:\A|/)(?:test_[^/]*|[^/]*_(?:test|spec))\.rb\z}.freeze
  HOOKS = {
    'RSpec::Core::Reporter' => RSpecReporter,
    'Minitest::CompositeReporter' => MinitestReporter,
    'Test::Unit::UI::TestRunnerMediator' => TestUnitMediator
  }.freeze

  if File.read(File.join(FOLDER, 'marks')).split.none? { |name| ENV[name] }
    TracePoint.new(:end) do |point|
      hook = HOOKS[NAME.bind(point.self).call]
      point.self.send(:prepend, hook) if hook
    end.enable

    # minitest and test-unit run as the process exits, and say nothing if a file raised an error before that.
    named = [$PROGRAM_NAME, *ARGV].grep(TEST_FILE)
    at_exit do
      error = $!
      quietly do
        is_test_run = named.any? && (defined?(::Minitest::Test) || defined?(::Test::Unit) || $PROGRAM_NAME.include?('rake_test_loader'))
        is_test_run ||= $PROGRAM_NAME == '-e' && defined?(::Minitest::Test)
        next if error.nil? || error.is_a?(SystemExit) || !is_test_run || !claim(error, 'minitest')

        places = [error.message, *error.backtrace].map { |line| line[/\A(.*?):\d+/, 1] }
        file = places.grep(TEST_FILE).first
        unloaded(error, file, named.select { |path| File.file?(path) } | [*file])
        write(end: true)
      end
    end
  end
end

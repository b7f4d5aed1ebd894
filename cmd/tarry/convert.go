package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tarry/tarry/cmd/tarry/internal/rabbitmq"
)

func newConvertCommand(out *output) *cobra.Command {
	var (
		options rabbitmq.Options
		path    string
	)
	cmd := &cobra.Command{
		Use:   "convert FILE|-",
		Short: "Turn a RabbitMQ definitions export into a configuration",
		Long: `Convert prints the exchanges, queues and bindings of a RabbitMQ definitions
export as a Tarry configuration. Whatever it skipped or changed, or wants you to
check, is listed on stderr and in comments. Users and passwords are never copied.`,
		Example: `  tarry convert rabbit.json > tarry.yaml   # after: rabbitmqctl export_definitions rabbit.json
  tarry convert rabbit.json --vhost shop --hold 'wait.*' --output tarry.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, in := "standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return fmt.Errorf("reading the export: %w", err)
				}
				defer func() { _ = file.Close() }()
				name, in = args[0], file
			}
			result, err := rabbitmq.Convert(in, options)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return printConversion(out, result, path)
		},
	}
	cmd.Flags().StringVar(&options.Vhost, "vhost", "", "the vhost to convert, if the export has several")
	cmd.Flags().StringArrayVar(&options.Hold, "hold", nil, "a `pattern` of wait queues, which nothing consumes; * is any text; may be repeated")
	cmd.Flags().StringToStringVar(&options.Exchanges, "exchange", nil, "`NAME=TYPE` of an internal exchange, which exports leave out; may be repeated")
	cmd.Flags().StringVarP(&path, "output", "o", "", "write the configuration to this new `file` instead of stdout")
	return cmd
}

func printConversion(out *output, result *rabbitmq.Result, path string) error {
	text := result.Config
	if path != "" && path != "-" {
		if err := writeNewFile(path, text); err != nil {
			return err
		}
		text = ""
	}
	if !out.json {
		for _, note := range result.Notes {
			_, _ = fmt.Fprintln(out.stderr, note)
		}
	}
	return out.result(result, text)
}

// writeNewFile never overwrites: the likeliest file in the way is a configuration that someone has edited.
func writeNewFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if os.IsExist(err) {
		return fmt.Errorf("%s exists; remove it, or give another --output", path)
	} else if err != nil {
		return fmt.Errorf("writing the configuration: %w", err)
	}
	_, err = file.WriteString(text)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}
